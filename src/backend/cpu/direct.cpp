// oneDNN's own convolutions: the yardstick for the others, and a way round them.
// Activations stay as they are. Filters are reordered into shared scratch memory just before each use.
#include <dnnl.hpp>

#include <optional>
#include <unordered_map>

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;

long floats_of(const Layout& layout) {
  return round_up(ceil_div(layout.get_size(), sizeof(float)), line_floats);
}

/// A primitive with two or three tensors, bound anew on each run.
class Operation {
 public:
  Operation(const dnnl::engine& engine, const dnnl::primitive_desc_base& plan,
            std::initializer_list<int> roles)
      : stream_(engine), primitive_(plan.get()), roles_(roles) {
    roles_.push_back(DNNL_ARG_SCRATCHPAD);
    for (const int role : roles_) {
      arguments_[role] = dnnl::memory(plan.query_md(dnnl::query::exec_arg_md, role), engine, nullptr);
    }
  }

  long floats(int role) const { return floats_of(arguments_.at(role).get_desc()); }

  /// The tensors in the order of their roles, and then the scratchpad.
  void run(std::initializer_list<const float*> tensors) const {
    auto role = roles_.begin();
    for (const float* tensor : tensors) arguments_.at(*role++).set_data_handle(const_cast<float*>(tensor));
    primitive_.execute(stream_, arguments_);
  }

 private:
  dnnl::stream stream_;
  dnnl::primitive primitive_;
  std::vector<int> roles_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

/// Its shared scratch memory holds a reordered filter, a result that has to be added, and a scratchpad.
struct DirectPass {
  Operation convolution;
  Operation reorder;
  long filter_floats = 0;
  long result_floats = 0;

  void reserve(Workers& workers) const {
    const long scratchpad =
        std::max(convolution.floats(DNNL_ARG_SCRATCHPAD), reorder.floats(DNNL_ARG_SCRATCHPAD));
    workers.reserve(Scratch::shared, filter_floats + result_floats + scratchpad);
  }
};

class DirectConvolution final : public Convolution {
 public:
  DirectConvolution(Workers& workers, const ConvShape& shape) : workers_(workers), shape_(shape) {
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const Layout input({shape.batch, shape.inputs, shape.height, shape.width}, f32, Tag::nhwc);
    const Layout output({shape.batch, shape.outputs, shape.output_height(), shape.output_width()}, f32,
                        Tag::nhwc);
    const Layout flat({shape.outputs, shape.inputs, shape.kernel, shape.kernel}, f32, Tag::ohwi);
    const Layout any(flat.get_dims(), f32, Tag::any);
    const dnnl::memory::dims strides(2, shape.stride);
    const dnnl::memory::dims padding(2, shape.padding());
    const auto reorder = [&](const Layout& from, const Layout& to) {
      return Operation(engine, dnnl::reorder::primitive_desc(engine, from, engine, to, attributes),
                       {DNNL_ARG_FROM, DNNL_ARG_TO});
    };
    constexpr auto direct = dnnl::algorithm::convolution_direct;

    const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training, direct,
                                                            input, any, output, strides, padding, padding,
                                                            attributes);
    forward_ = {Operation(engine, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}),
                reorder(flat, forward.weights_desc()), floats_of(forward.weights_desc())};
    forward_->reserve(workers);

    if (shape.input_gradient != InputGradient::none) {
      const dnnl::convolution_backward_data::primitive_desc plan(engine, direct, input, any, output, strides,
                                                                 padding, padding, forward, attributes);
      input_ = {Operation(engine, plan, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}),
                reorder(flat, plan.weights_desc()), floats_of(plan.weights_desc()),
                shape.input_gradient == InputGradient::add ? floats_of(input) : 0};
      input_->reserve(workers);
    }
    if (shape.trains) {
      const dnnl::convolution_backward_weights::primitive_desc plan(
          engine, direct, input, any, output, strides, padding, padding, forward, attributes);
      filter_ = {Operation(engine, plan, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}),
                 reorder(plan.diff_weights_desc(), flat), floats_of(plan.diff_weights_desc()),
                 floats_of(flat)};
      filter_->reserve(workers);
    }
  }

  Grid output_grid() const override {
    return streaming_grid(workers_, shape_.output_pixels(), shape_.outputs);
  }

  void forward(const float* input, const float* filter, float* output, const TileSink& sink) const override {
    const auto [reordered, result, scratchpad] = scratch_of(forward_.value());
    forward_->reorder.run({filter, reordered, scratchpad});
    forward_->convolution.run({input, reordered, output, scratchpad});
    finish_tiles(workers_, output_grid(), sink);
  }

  void backward_input(const float* output_gradient, const float* filter,
                      float* input_gradient) const override {
    const auto [reordered, result, scratchpad] = scratch_of(input_.value());
    const bool add = shape_.input_gradient == InputGradient::add;
    input_->reorder.run({filter, reordered, scratchpad});
    input_->convolution.run({output_gradient, reordered, add ? result : input_gradient, scratchpad});
    if (add)
      workers_.sum(result, 1, shape_.batch * shape_.height * shape_.width * shape_.inputs, input_gradient,
                   true);
  }

  void backward_filter(const float* input, const float* output_gradient, float* filter_gradient,
                       bool add) const override {
    const auto [reordered, result, scratchpad] = scratch_of(filter_.value());
    filter_->convolution.run({input, output_gradient, reordered, scratchpad});
    filter_->reorder.run({reordered, add ? result : filter_gradient, scratchpad});
    if (add) workers_.sum(result, 1, shape_.outputs * shape_.patch_size(), filter_gradient, true);
  }

 private:
  std::array<float*, 3> scratch_of(const DirectPass& pass) const {
    float* const filter = workers_.scratch(Scratch::shared);
    return {filter, filter + pass.filter_floats, filter + pass.filter_floats + pass.result_floats};
  }

  const Workers& workers_;
  ConvShape shape_;
  std::optional<DirectPass> forward_, input_, filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_direct_convolution(Workers& workers, const ConvShape& shape) {
  return std::make_unique<DirectConvolution>(workers, shape);
}

}  // namespace trainer::cpu

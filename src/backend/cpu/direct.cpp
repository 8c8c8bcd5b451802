// oneDNN takes whole tensors, so each pass works its operands out into shared scratch memory first.
#include "backend/cpu/direct.hpp"

#include <dnnl.hpp>

#include <numeric>
#include <optional>
#include <unordered_map>

#include "backend/cpu/dense.hpp"
#include "backend/cpu/pump.hpp"
#include "support/error.hpp"

namespace trainer::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Element = dnnl::memory::data_type;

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

/// A convolution, and the reorder between its filter and the flat one.
struct DirectPass {
  Operation convolution;
  Operation reorder;
  long filter_floats = 0;
};

class DirectConvolution final : public Convolution {
 public:
  DirectConvolution(Workers& workers, const ConvShape& shape)
      : workers_(workers),
        shape_(shape),
        inputs_(workers, shape.input_pixels(), shape.inputs),
        outputs_(workers, shape.output_pixels(), shape.outputs) {
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const Element operand = shape.type == Type::bf16 ? Element::bf16 : Element::f32, result = Element::f32;
    const auto input = [&](Element element) {
      return Layout({shape.batch, shape.inputs, shape.height, shape.width}, element, Tag::nhwc);
    };
    const auto output = [&](Element element) {
      return Layout({shape.batch, shape.outputs, shape.output_height(), shape.output_width()}, element,
                    Tag::nhwc);
    };
    const Layout flat({shape.outputs, shape.inputs, shape.kernel, shape.kernel}, Element::f32, Tag::ohwi);
    const auto filter = [&](Element element) { return Layout(flat.get_dims(), element, Tag::any); };
    const dnnl::memory::dims strides(2, shape.stride);
    const dnnl::memory::dims padding(2, shape.padding());
    const auto reorder = [&](const Layout& from, const Layout& to) {
      return Operation(engine, dnnl::reorder::primitive_desc(engine, from, engine, to, attributes),
                       {DNNL_ARG_FROM, DNNL_ARG_TO});
    };
    constexpr auto direct = dnnl::algorithm::convolution_direct;

    const dnnl::convolution_forward::primitive_desc forward(
        engine, dnnl::prop_kind::forward_training, direct, input(operand), filter(operand), output(result),
        strides, padding, padding, attributes, shape.type == Type::bf16);
    if (!forward)
      throw InputError("oneDNN has no bf16 convolutions for this CPU; drop --conv-algorithm direct");
    forward_ = {Operation(engine, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}),
                reorder(flat, forward.weights_desc()), floats_of(forward.weights_desc())};
    reserve(workers, *forward_);

    if (shape.needs_input_gradient) {
      const dnnl::convolution_backward_data::primitive_desc plan(engine, direct, input(result),
                                                                 filter(operand), output(operand), strides,
                                                                 padding, padding, forward, attributes);
      input_ = {Operation(engine, plan, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}),
                reorder(flat, plan.weights_desc()), floats_of(plan.weights_desc())};
      reserve(workers, *input_);
    }
    if (shape.trains) {
      const dnnl::convolution_backward_weights::primitive_desc plan(engine, direct, input(operand),
                                                                    filter(result), output(operand), strides,
                                                                    padding, padding, forward, attributes);
      filter_ = {Operation(engine, plan, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}),
                 reorder(plan.diff_weights_desc(), flat), floats_of(plan.diff_weights_desc())};
      reserve(workers, *filter_);
    }
  }

  void forward(const Source& input, const float* filter, const Sink& output) const override {
    const Places at = places(forward_.value());
    inputs_.run(input, DenseSink(at.input, shape_.inputs, shape_.type));
    forward_->reorder.run({filter, at.filter, at.scratchpad});
    forward_->convolution.run({at.input, at.filter, at.output, at.scratchpad});
    outputs_.run(DenseSource(at.output, shape_.outputs), output);
  }

  void backward_input(const Source& output_gradient, const float* filter,
                      const Sink& input_gradient) const override {
    const Places at = places(input_.value());
    outputs_.run(output_gradient, DenseSink(at.output, shape_.outputs, shape_.type));
    input_->reorder.run({filter, at.filter, at.scratchpad});
    input_->convolution.run({at.output, at.filter, at.input, at.scratchpad});
    inputs_.run(DenseSource(at.input, shape_.inputs), input_gradient);
  }

  void backward_filter(const Source& input, const Source& output_gradient, float* filter_gradient,
                       bool add) const override {
    const Places at = places(filter_.value());
    inputs_.run(input, DenseSink(at.input, shape_.inputs, shape_.type));
    outputs_.run(output_gradient, DenseSink(at.output, shape_.outputs, shape_.type));
    filter_->convolution.run({at.input, at.output, at.filter, at.scratchpad});
    filter_->reorder.run({at.filter, add ? at.flat_filter : filter_gradient, at.scratchpad});
    if (add) workers_.sum(at.flat_filter, 1, shape_.filter().size(), filter_gradient, true);
  }

  std::vector<Pieces> pieces() const override { return {}; }

 private:
  struct Places {
    float *input, *output, *flat_filter, *filter, *scratchpad;
  };

  /// Where each of Places starts.
  std::array<long, 5> offsets(const DirectPass& pass) const {
    std::array offsets{0L, padded(shape_.input_pixels() * shape_.inputs),
                       padded(shape_.output_pixels() * shape_.outputs), padded(shape_.filter().size()),
                       pass.filter_floats};
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return offsets;
  }

  void reserve(Workers& workers, const DirectPass& pass) const {
    workers.reserve(Scratch::shared,
                    offsets(pass).back() + std::max(pass.convolution.floats(DNNL_ARG_SCRATCHPAD),
                                                    pass.reorder.floats(DNNL_ARG_SCRATCHPAD)));
  }

  Places places(const DirectPass& pass) const {
    float* const memory = workers_.scratch(Scratch::shared);
    const auto [input, output, flat_filter, filter, scratchpad] = offsets(pass);
    return {memory + input, memory + output, memory + flat_filter, memory + filter, memory + scratchpad};
  }

  const Workers& workers_;
  ConvShape shape_;
  Pump inputs_, outputs_;
  std::optional<DirectPass> forward_, input_, filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_direct_convolution(Workers& workers, const ConvShape& shape) {
  return std::make_unique<DirectConvolution>(workers, shape);
}

}  // namespace trainer::cpu

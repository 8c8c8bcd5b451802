// oneDNN takes whole tensors, so each pass first computes its operands into shared scratch memory.
#include "backend/cpu/conv/onednn_convolution.hpp"

#include <dnnl.hpp>

#include <array>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "backend/cpu/stream/dense.hpp"
#include "backend/cpu/stream/tensor_copy.hpp"
#include "support/error.hpp"

namespace trainer::cpu {
namespace {

using MemoryDesc = dnnl::memory::desc;
using FormatTag = dnnl::memory::format_tag;
using DataType = dnnl::memory::data_type;

long floats_of(const MemoryDesc& desc) {
  return round_up(ceil_div(desc.get_size(), sizeof(float)), cache_line_floats);
}

/// A oneDNN primitive whose tensors are bound anew on each run. A role is a DNNL_ARG_* constant.
class Primitive {
 public:
  Primitive(const dnnl::engine& engine, const dnnl::primitive_desc_base& plan,
            std::initializer_list<int> roles)
      : stream_(engine), primitive_(plan.get()), roles_(roles) {
    roles_.push_back(DNNL_ARG_SCRATCHPAD);
    for (const int role : roles_) {
      arguments_[role] = dnnl::memory(plan.query_md(dnnl::query::exec_arg_md, role), engine, nullptr);
    }
  }

  long floats(int role) const { return floats_of(arguments_.at(role).get_desc()); }

  /// `tensors` lists the tensors in the order of their roles, and then the scratchpad.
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

/// A convolution primitive, and the reorder between its filter layout and that of the flat buffers.
struct OnednnPass {
  Primitive convolution;
  Primitive reorder;
  long filter_floats = 0;
};

class OnednnConvolution final : public Convolution {
 public:
  OnednnConvolution(ThreadTeam& team, const ConvShape& shape)
      : team_(team),
        shape_(shape),
        input_copy_(team, shape.input_pixels(), shape.inputs),
        output_copy_(team, shape.output_pixels(), shape.outputs) {
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const DataType operand = shape.type == ElementType::bf16 ? DataType::bf16 : DataType::f32,
                   result = DataType::f32;
    const auto input = [&](DataType type) {
      return MemoryDesc({shape.batch, shape.inputs, shape.height, shape.width}, type, FormatTag::nhwc);
    };
    const auto output = [&](DataType type) {
      return MemoryDesc({shape.batch, shape.outputs, shape.output_height(), shape.output_width()}, type,
                        FormatTag::nhwc);
    };
    const long groups = shape.groups, side = shape.kernel;
    const MemoryDesc flat_filter =
        groups == 1 ? MemoryDesc({shape.outputs, shape.inputs, side, side}, DataType::f32, FormatTag::ohwi)
                    : MemoryDesc({groups, shape.outputs / groups, shape.inputs / groups, side, side},
                                 DataType::f32, FormatTag::gohwi);
    const auto filter = [&](DataType type) {
      return MemoryDesc(flat_filter.get_dims(), type, FormatTag::any);
    };
    const dnnl::memory::dims strides(2, shape.stride);
    const dnnl::memory::dims padding(2, shape.padding());
    const auto reorder = [&](const MemoryDesc& from, const MemoryDesc& to) {
      return Primitive(engine, dnnl::reorder::primitive_desc(engine, from, engine, to, attributes),
                       {DNNL_ARG_FROM, DNNL_ARG_TO});
    };
    constexpr auto direct = dnnl::algorithm::convolution_direct;

    const dnnl::convolution_forward::primitive_desc forward(
        engine, dnnl::prop_kind::forward_training, direct, input(operand), filter(operand), output(result),
        strides, padding, padding, attributes, shape.type == ElementType::bf16);
    if (!forward) {
      throw InputError("oneDNN has no bf16 convolutions for this CPU; drop --conv-algorithm direct");
    }
    forward_ = {Primitive(engine, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}),
                reorder(flat_filter, forward.weights_desc()), floats_of(forward.weights_desc())};
    reserve(team, *forward_);

    if (shape.needs_input_gradient) {
      const dnnl::convolution_backward_data::primitive_desc plan(engine, direct, input(result),
                                                                 filter(operand), output(operand), strides,
                                                                 padding, padding, forward, attributes);
      backward_input_ = {Primitive(engine, plan, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}),
                         reorder(flat_filter, plan.weights_desc()), floats_of(plan.weights_desc())};
      reserve(team, *backward_input_);
    }
    if (shape.trains) {
      const dnnl::convolution_backward_weights::primitive_desc plan(engine, direct, input(operand),
                                                                    filter(result), output(operand), strides,
                                                                    padding, padding, forward, attributes);
      backward_filter_ = {Primitive(engine, plan, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}),
                          reorder(plan.diff_weights_desc(), flat_filter),
                          floats_of(plan.diff_weights_desc())};
      reserve(team, *backward_filter_);
    }
  }

  Tasks pack_for_forward(Filter /*filter*/) const override { return {}; }

  void forward(const Source& input, Filter filter, const Sink& output,
               const Tasks& alongside) const override {
    team_.run({alongside});
    const ScratchAreas areas = scratch_areas(forward_.value());
    input_copy_.run(input, DenseSink(areas.input, shape_.inputs, shape_.type));
    forward_->reorder.run({filter.weights, areas.filter, areas.scratchpad});
    forward_->convolution.run({areas.input, areas.filter, areas.output, areas.scratchpad});
    output_copy_.run(DenseSource(areas.output, shape_.outputs), output);
  }

  void backward(const BackwardOperands& operands) const override {
    // Both passes find the output's gradient in the same place.
    ScratchAreas areas = scratch_areas(backward_filter_.value());
    input_copy_.run(operands.input, DenseSink(areas.input, shape_.inputs, shape_.type));
    output_copy_.run(operands.output_gradient, DenseSink(areas.output, shape_.outputs, shape_.type));
    backward_filter_->convolution.run({areas.input, areas.output, areas.filter, areas.scratchpad});
    const auto [gradient, add] = operands.filter_gradient;
    backward_filter_->reorder.run({areas.filter, add ? areas.flat_filter : gradient, areas.scratchpad});
    if (add) team_.run({team_.sum_arrays(areas.flat_filter, 1, shape_.filter().size(), gradient, true)});
    if (!backward_input_) return;

    areas = scratch_areas(*backward_input_);
    backward_input_->reorder.run({operands.filter.weights, areas.filter, areas.scratchpad});
    backward_input_->convolution.run({areas.output, areas.filter, areas.input, areas.scratchpad});
    input_copy_.run(DenseSource(areas.input, shape_.inputs), *operands.input_gradient);
  }

  std::vector<TaskGrid> task_grids() const override { return {}; }

 private:
  struct ScratchAreas {
    float *input, *output, *flat_filter, *filter, *scratchpad;
  };

  /// Returns the offset of each of the ScratchAreas, in floats.
  std::array<long, 5> offsets(const OnednnPass& pass) const {
    std::array offsets{0L, padded(shape_.input_pixels() * shape_.inputs),
                       padded(shape_.output_pixels() * shape_.outputs), padded(shape_.filter().size()),
                       pass.filter_floats};
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return offsets;
  }

  void reserve(ThreadTeam& team, const OnednnPass& pass) const {
    team.reserve(Scratch::shared,
                 offsets(pass).back() + std::max(pass.convolution.floats(DNNL_ARG_SCRATCHPAD),
                                                 pass.reorder.floats(DNNL_ARG_SCRATCHPAD)));
  }

  ScratchAreas scratch_areas(const OnednnPass& pass) const {
    float* const memory = team_.scratch(Scratch::shared);
    const auto [input, output, flat_filter, filter, scratchpad] = offsets(pass);
    return {memory + input, memory + output, memory + flat_filter, memory + filter, memory + scratchpad};
  }

  const ThreadTeam& team_;
  ConvShape shape_;
  TensorCopy input_copy_, output_copy_;
  std::optional<OnednnPass> forward_, backward_input_, backward_filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_onednn_convolution(ThreadTeam& team, const ConvShape& shape) {
  return std::make_unique<OnednnConvolution>(team, shape);
}

}  // namespace trainer::cpu

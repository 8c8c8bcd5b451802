#include "backend/cpu/layers/network_executor.hpp"

#include "backend/cpu/conv/image_patches.hpp"
#include "backend/cpu/stream/dense.hpp"

namespace trainer::cpu {
namespace {

/// This is about one core's share of the last-level cache.
constexpr long cached_bytes_per_thread = 4 << 20;

bool reads_patches(const ConvLayer& layer, ConvAlgorithm algorithm) {
  return layer.input.index == 0 && algorithm == ConvAlgorithm::automatic;
}

}  // namespace

NetworkExecutor::NetworkExecutor(ThreadTeam& team, const Plan& plan, Mode mode, ConvAlgorithm algorithm)
    : team_(team),
      mode_(mode),
      algorithm_(algorithm),
      type_(plan.precision == Precision::bf16 ? ElementType::bf16 : ElementType::fp32),
      batch_(mode == Mode::training ? plan.training_batch : plan.evaluation_batch),
      fusion_(plan_fusion(plan.network)),
      layout_(plan_activation_layout(plan.network, batch_, mode, type_)),
      head_(team, plan.network.head(), batch_, mode, plan.label_smoothing),
      head_index_(plan.network.head().output.index) {
  for (const Layer& layer : plan.network.layers) {
    const Activation& x = output_of(layer);
    copies_.emplace_back(team, batch_ * x.shape.pixels(), x.shape.channels);
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) plan_layer(*conv, plan.norm_group);
    if (const auto* pool = std::get_if<MaxPoolLayer>(&layer)) {
      pools_.try_emplace(x.index, team, *pool, batch_);
    }
  }
}

void NetworkExecutor::plan_layer(const ConvLayer& layer, NormGroup* group) {
  ConvShape shape = ConvShape::of(layer, batch_, mode_, type_);
  if (reads_patches(layer, algorithm_)) shape = ImagePatches::pointwise(shape);
  std::unique_ptr<Convolution>& convolution = convolutions_[shape];
  if (!convolution) convolution = make_convolution(team_, shape, algorithm_);
  units_.emplace(layer.output.index, ConvUnit{layer, *convolution, BatchNorm(layer, batch_, group)});
}

void NetworkExecutor::bind(std::byte* arena, FlatBuffers buffers) {
  arena_ = arena;
  buffers_ = buffers;
}

Tensor NetworkExecutor::tensor(const Activation& x, std::size_t offset) const {
  const long channels = padded(x.shape.channels);
  const long bytes = batch_ * x.shape.pixels() * channels * bytes_of(type_);
  return {arena_ + offset, channels, type_, bytes > team_.threads() * cached_bytes_per_thread};
}

AffineTensor NetworkExecutor::affine_of(const Activation& x) const {
  if (fusion_[x.index].output != LayerFusion::Output::recomputed) return {output(x)};
  return units_.at(x.index).norm.normalized(result(x));
}

FusedInput::Expression NetworkExecutor::expression_of(const ConvUnit& unit) const {
  const ConvLayer& layer = unit.layer;
  return {unit.norm.normalized(result(layer.output)),
          layer.residual ? affine_of(*layer.residual) : AffineTensor{}, layer.relu};
}

FusedInput NetworkExecutor::source_of(const Activation& x) const {
  if (fusion_[x.index].output != LayerFusion::Output::recomputed) return FusedInput(output(x));
  return FusedInput(expression_of(units_.at(x.index)));
}

template <typename Work>
void NetworkExecutor::with_input(const ConvLayer& layer, bool forward, const Work& work) const {
  const Activation& x = layer.input;
  if (reads_patches(layer, algorithm_)) {
    work(ImagePatches(images(), ConvShape::of(layer, batch_, mode_, type_)));
  } else if (x.index == 0) {
    work(DenseSource(images(), x.shape.channels));
  } else if (forward && fusion_[layer.output.index - 1].output == LayerFusion::Output::stored_by_next) {
    FusedInput::Expression expression = expression_of(units_.at(x.index));
    expression.write_back = output(x);
    work(FusedInput(expression));
  } else {
    work(source_of(x));
  }
}

template <typename Work>
void NetworkExecutor::write_gradient(const Activation& x, FusedOutput::Accumulate accumulation,
                                     const Work& work) {
  FusedOutput::Epilogue epilogue{gradient(x), accumulation};
  const auto found = units_.find(x.index);
  if (found == units_.end()) return work(FusedOutput(epilogue));

  ConvUnit& unit = found->second;
  PartialSums sums(team_, epilogue.target.channels);
  if (unit.layer.relu) epilogue.relu_mask = affine_of(x);
  epilogue.sums = &sums;
  epilogue.standardized = unit.norm.standardized(result(x));
  work(FusedOutput(epilogue));
  unit.norm.add_sums(sums);
}

void NetworkExecutor::forward(const ConvLayer& layer, bool accumulate) {
  const Activation& y = layer.output;
  ConvUnit& unit = units_.at(y.index);
  const bool trains = mode_ == Mode::training;
  PartialSums sums(team_, padded(y.shape.channels));
  with_input(layer, true, [&](const Source& input) {
    unit.convolution.forward(input, buffers_.weights + layer.filter.offset,
                             FusedOutput({.target = result(y), .sums = trains ? &sums : nullptr}));
  });
  if (trains) {
    unit.norm.add_sums(sums);
    unit.norm.use_batch_statistics(buffers_, accumulate);
  } else {
    unit.norm.use_running_statistics(buffers_);
  }
  if (fusion_[y.index].output == LayerFusion::Output::stored) {
    copies_[y.index].run(FusedInput(expression_of(unit)), FusedOutput({output(y)}));
  }
}

void NetworkExecutor::forward(const MaxPoolLayer& layer) {
  pools_.at(layer.output.index)
      .forward(source_of(layer.input), FusedOutput({output(layer.output)}),
               at<std::uint8_t>(offsets(layer.output).saved));
}

Score NetworkExecutor::forward(const HeadLayer& layer, std::span<const Target> targets) {
  return head_.forward(source_of(layer.input), targets, buffers_, at<float>(offsets(layer.output).saved));
}

void NetworkExecutor::backward(const HeadLayer& layer, bool accumulate) {
  write_gradient(layer.input, FusedOutput::Accumulate::no, [&](const Sink& sink) {
    head_.backward(at<float>(offsets(layer.output).saved), buffers_, accumulate, sink);
  });
}

void NetworkExecutor::backward(const MaxPoolLayer& layer) {
  write_gradient(layer.input, FusedOutput::Accumulate::no, [&](const Sink& sink) {
    pools_.at(layer.output.index)
        .backward(FusedInput(gradient(layer.output)), at<std::uint8_t>(offsets(layer.output).saved), sink);
  });
}

void NetworkExecutor::backward(const ConvLayer& layer, bool accumulate) {
  const Activation& y = layer.output;
  ConvUnit& unit = units_.at(y.index);
  if (!fusion_[y.index].last_reader) {
    write_gradient(y, FusedOutput::Accumulate::no,
                   [&](const Sink& sink) { copies_[y.index].run(FusedInput(gradient(y)), sink); });
  }
  unit.norm.backward(buffers_, accumulate);

  const FusedInput result_gradient = unit.norm.result_gradient(gradient(y), result(y));
  with_input(layer, false, [&](const Source& input) {
    unit.convolution.backward_filter(input, result_gradient, buffers_.gradients + layer.filter.offset,
                                     accumulate);
  });
  if (!layer.needs_input_gradient()) return;
  FusedOutput::Accumulate accumulation =
      layer.shares_input ? FusedOutput::Accumulate::yes : FusedOutput::Accumulate::no;
  if (fusion_[layer.input.index].last_reader != y.index) accumulation = FusedOutput::Accumulate::onto_summed;
  write_gradient(layer.input, accumulation, [&](const Sink& sink) {
    unit.convolution.backward_input(result_gradient, buffers_.weights + layer.filter.offset, sink);
  });
}

std::vector<float> NetworkExecutor::read_output(const Activation& x) const {
  if (x.index == 0) return read(x, DenseSource(images(), x.shape.channels));
  if (x.index == head_index_) {
    return read(x, DenseSource(Head::logits(at<float>(offsets(x).saved)), x.shape.channels));
  }
  if (fusion_[x.index].output == LayerFusion::Output::stored_by_next) {
    return read(x, FusedInput(expression_of(units_.at(x.index))));
  }
  return read(x, source_of(x));
}

std::vector<float> NetworkExecutor::read_gradient(const Activation& x) const {
  return read(x, FusedInput(gradient(x)));
}

std::vector<float> NetworkExecutor::read(const Activation& x, const Source& source) const {
  std::vector<float> values(batch_ * x.shape.size());
  copies_[x.index].run(source, DenseSink(values.data(), x.shape.channels));
  return values;
}

}  // namespace trainer::cpu

#include "backend/cpu/layers/network_executor.hpp"

#include "backend/cpu/conv/image_patches.hpp"
#include "backend/cpu/stream/dense.hpp"
#include "backend/cpu/stream/fused_output.hpp"

namespace trainer::cpu {
namespace {

using Store = GradientOutput::Store;

bool reads_patches(const ConvLayer& layer, ConvAlgorithm algorithm) {
  return layer.input.index == 0 && algorithm == ConvAlgorithm::fused;
}

}  // namespace

NetworkExecutor::NetworkExecutor(ThreadTeam& team, const Plan& plan, Mode mode, ConvAlgorithm algorithm)
    : team_(team),
      execution_(ExecutionPlan::of(team, plan, mode, algorithm)),
      fusion_(plan_fusion(plan.network_in(mode), execution_)),
      activations_(team, plan.network_in(mode), execution_),
      head_(team, plan, mode),
      head_index_(plan.network.head().output.index) {
  for (const Layer& layer : plan.network_in(mode).layers) {
    const Activation& x = output_of(layer);
    copies_.emplace_back(team, batch() * x.shape.pixels(), x.shape.channels);
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) plan_layer(*conv, plan.norm_group);
    if (const auto* pool = std::get_if<MaxPoolLayer>(&layer)) {
      pools_.try_emplace(x.index, team, *pool, batch());
    }
    if (const auto* pool = std::get_if<AveragePoolLayer>(&layer))
      average_pools_.try_emplace(x.index, team, *pool, batch());
  }
}

void NetworkExecutor::plan_layer(const ConvLayer& layer, NormGroup* group) {
  ConvShape shape = execution_.shape_of(layer);
  if (reads_patches(layer, execution_.algorithm)) shape = ImagePatches::pointwise(shape);
  std::unique_ptr<Convolution>& convolution = convolutions_[shape];
  if (!convolution) convolution = make_convolution(team_, shape, execution_.algorithm);
  const int index = layer.output.index;
  ConvUnit& unit =
      units_.emplace(index, ConvUnit{layer, *convolution, BatchNorm(layer, batch(), group)}).first->second;
  if (fusion_[index].stores_result || !shape.trains) return;
  unit.gram.emplace(team_, shape);
  if (fusion_[index].output == LayerFusion::Output::stored_by_next) unit.deferred.emplace(team_, shape);
}

void NetworkExecutor::bind(std::byte* arena, FlatBuffers buffers) {
  activations_.bind(arena);
  buffers_ = buffers;
  for (auto& [index, unit] : units_) {
    if (unit.gram)
      unit.gram->bind(activations_.saved<float>(unit.layer.output), filter_of(unit.layer).weights);
  }
}

Filter NetworkExecutor::filter_of(const ConvLayer& layer) const {
  return {buffers_.weights + layer.filter.offset,
          team_.scratch(Scratch::packed_filters, layer.output.index % 2)};
}

AffineTensor NetworkExecutor::affine_of(const Activation& x) const {
  if (fusion_[x.index].output != LayerFusion::Output::recomputed) return {activations_.output(x)};
  return units_.at(x.index).norm.normalized(activations_.result(x));
}

FusedInput::Expression NetworkExecutor::expression_of(const ConvUnit& unit) const {
  const ConvLayer& layer = unit.layer;
  return {unit.norm.normalized(activations_.result(layer.output)),
          layer.residual ? affine_of(*layer.residual) : AffineTensor{}, layer.relu};
}

FusedInput NetworkExecutor::source_of(const Activation& x) const {
  if (fusion_[x.index].output != LayerFusion::Output::recomputed) return FusedInput(activations_.output(x));
  return FusedInput(expression_of(units_.at(x.index)));
}

NormalizedOutput NetworkExecutor::normalized_output(const ConvUnit& unit) const {
  const ConvLayer& layer = unit.layer;
  return NormalizedOutput({unit.norm.normalized(activations_.output(layer.output)),
                           layer.residual ? affine_of(*layer.residual) : AffineTensor{}, layer.relu});
}

template <typename Work>
void NetworkExecutor::with_pending_output(const ConvUnit& unit, const Work& work) const {
  if (unit.deferred)
    return work(ConvolvedInput(*unit.deferred, source_of(unit.layer.input), normalized_output(unit)));
  FusedInput::Expression expression = expression_of(unit);
  expression.write_back = activations_.output(unit.layer.output);
  work(FusedInput(expression));
}

template <typename Work>
void NetworkExecutor::with_input(const ConvLayer& layer, bool forward, const Work& work) const {
  const Activation& x = layer.input;
  if (reads_patches(layer, execution_.algorithm)) {
    work(ImagePatches(images(), execution_.shape_of(layer)));
  } else if (x.index == 0) {
    work(DenseSource(images(), x.shape.channels));
  } else if (forward && fusion_[layer.output.index - 1].output == LayerFusion::Output::stored_by_next) {
    with_pending_output(units_.at(x.index), work);
  } else {
    work(source_of(x));
  }
}

template <typename Work>
void NetworkExecutor::write_gradient(const Activation& x, Store store, const Work& work) {
  GradientOutput::Epilogue epilogue{activations_.gradient(x), store};
  const auto found = units_.find(x.index);
  if (found == units_.end()) return work(GradientOutput(epilogue));

  ConvUnit& unit = found->second;
  PartialSums sums(team_, epilogue.target.channels);
  epilogue.sums = &sums;
  if (unit.layer.relu) epilogue.relu_mask = affine_of(x);
  if (!unit.gram) epilogue.standardized = unit.norm.standardized(activations_.result(x));
  work(GradientOutput(epilogue));
  unit.norm.add_sums(sums);
}

Tasks NetworkExecutor::pack_ahead(const ConvLayer& layer) {
  const auto next = units_.find(layer.output.index + 1);
  packed_ahead_ = {};
  if (next == units_.end() || next->second.deferred) return {};
  packed_ahead_ = {next->first, *buffers_.changes};
  return next->second.convolution.pack_for_forward(filter_of(next->second.layer));
}

Tasks NetworkExecutor::scale_filter(const ConvUnit& unit) const {
  if (unit.gram) return unit.gram->scale_filter(unit.norm);
  const auto before = units_.find(unit.layer.output.index - 1);
  if (before == units_.end() || !before->second.deferred) return {};
  return before->second.gram.value().scale_filter(before->second.norm);
}

void NetworkExecutor::convolve(const ConvUnit& unit, const Source& input, const Sink& output) {
  const Filter filter = filter_of(unit.layer);
  if (packed_ahead_ != PackedAhead{unit.layer.output.index, *buffers_.changes}) {
    team_.run({unit.convolution.pack_for_forward(filter)});
  }
  unit.convolution.forward(input, filter, output, Tasks::join(pack_ahead(unit.layer), scale_filter(unit)));
}

void NetworkExecutor::forward(const ConvLayer& layer, bool accumulate) {
  ConvUnit& unit = units_.at(layer.output.index);
  if (execution_.mode_of(layer) == Mode::evaluation) unit.norm.use_running_statistics(buffers_);
  with_input(layer, true, [&](const Source& input) {
    fusion_[layer.output.index].stores_result ? forward_with_result(unit, input, accumulate)
                                              : forward_without_result(unit, input, accumulate);
  });
}

void NetworkExecutor::forward_with_result(ConvUnit& unit, const Source& input, bool accumulate) {
  const Activation& y = unit.layer.output;
  PartialSums sums(team_, padded(y.shape.channels));
  convolve(unit, input, FusedOutput(activations_.result(y), &sums));
  unit.norm.add_sums(sums);
  unit.norm.use_batch_statistics(buffers_, accumulate);
  if (fusion_[y.index].output == LayerFusion::Output::stored) {
    copies_[y.index].run(FusedInput(expression_of(unit)), FusedOutput(activations_.output(y)));
  }
}

void NetworkExecutor::forward_without_result(ConvUnit& unit, const Source& input, bool accumulate) {
  if (!unit.gram) return convolve(unit, input, normalized_output(unit));
  if (unit.deferred) {
    unit.gram->add_result_sums(
        input, unit.norm,
        Tasks::join(unit.deferred->pack(filter_of(unit.layer).weights), pack_ahead(unit.layer)));
    return unit.norm.use_batch_statistics(buffers_, accumulate);
  }
  unit.gram->add_result_sums(input, unit.norm);
  unit.norm.use_batch_statistics(buffers_, accumulate);
  convolve(unit, input, normalized_output(unit));
}

void NetworkExecutor::forward(const MaxPoolLayer& layer) {
  pools_.at(layer.output.index)
      .forward(source_of(layer.input), FusedOutput(activations_.output(layer.output)),
               activations_.saved<std::uint8_t>(layer.output));
}

void NetworkExecutor::forward(const AveragePoolLayer& layer) {
  average_pools_.at(layer.output.index)
      .forward(source_of(layer.input), FusedOutput(activations_.output(layer.output)));
}

Score NetworkExecutor::forward(const HeadLayer& layer, std::span<const Target> targets) {
  head_.pool(source_of(layer.input), activations_.saved<float>(layer.output));
  return head_.classify(targets, buffers_, activations_.saved<float>(layer.output));
}

Score NetworkExecutor::classify(const HeadLayer& layer, const float* pooled,
                                std::span<const Target> targets) {
  const std::span<float> all = features(layer);
  std::fill(std::copy_n(pooled, targets.size() * layer.input.shape.channels, all.begin()), all.end(), 0.0F);
  return head_.classify(targets, buffers_, activations_.saved<float>(layer.output));
}

std::span<float> NetworkExecutor::features(const HeadLayer& layer) const {
  return {head_.features(activations_.saved<float>(layer.output)),
          static_cast<std::size_t>(batch() * layer.input.shape.channels)};
}

void NetworkExecutor::backward(const HeadLayer& layer, bool accumulate) {
  const auto run = [&](const Sink* sink) {
    head_.backward(activations_.saved<float>(layer.output), buffers_, accumulate, sink);
  };
  if (!layer.input.is_trained) return run(nullptr);
  write_gradient(layer.input, Store::replace, [&](const Sink& sink) { run(&sink); });
}

void NetworkExecutor::backward(const MaxPoolLayer& layer) {
  write_gradient(layer.input, Store::replace, [&](const Sink& sink) {
    pools_.at(layer.output.index)
        .backward(FusedInput(activations_.gradient(layer.output)),
                  activations_.saved<std::uint8_t>(layer.output), sink);
  });
}

Store NetworkExecutor::store_of(const auto& layer) const {
  if (fusion_[layer.input.index].last_reader != layer.output.index) return Store::add_to_summed;
  return layer.shares_input ? Store::add : Store::replace;
}

void NetworkExecutor::backward(const AveragePoolLayer& layer) {
  write_gradient(layer.input, store_of(layer), [&](const Sink& sink) {
    average_pools_.at(layer.output.index).backward(FusedInput(activations_.gradient(layer.output)), sink);
  });
}

void NetworkExecutor::finish_residual_gradient(ConvUnit& unit) {
  const Activation& y = unit.layer.output;
  if (unit.gram && !unit.layer.relu)
    return unit.norm.add_gradient_sums(units_.at(fusion_[y.index].adder.value()).norm);
  write_gradient(y, unit.layer.relu ? Store::replace : Store::nothing,
                 [&](const Sink& sink) { copies_[y.index].run(FusedInput(activations_.gradient(y)), sink); });
}

void NetworkExecutor::backward(const ConvLayer& layer, bool accumulate) {
  const Activation &x = layer.input, &y = layer.output;
  ConvUnit& unit = units_.at(y.index);
  if (!fusion_[y.index].last_reader) finish_residual_gradient(unit);
  const SplitK::Result filter_gradient{buffers_.gradients + layer.filter.offset, accumulate};
  const Store store = store_of(layer);

  with_input(layer, false, [&](const Source& input) {
    if (unit.gram) {
      write_gradient(x, store, [&](const Sink& sink) {
        unit.gram->backward_through(unit.convolution, input, FusedInput(activations_.gradient(y)), sink);
      });
      unit.gram->add_gradient_sums(unit.norm);
      unit.norm.backward(buffers_, accumulate);
      write_gradient(x, Store::add_to_summed, [&](const Sink& sink) {
        unit.gram->finish_backward(unit.norm, input, filter_gradient, sink);
      });
      return;
    }
    unit.norm.backward(buffers_, accumulate);
    const auto run = [&](const Sink* sink) {
      unit.convolution.backward({input,
                                 unit.norm.result_gradient(activations_.gradient(y), activations_.result(y)),
                                 filter_of(layer), filter_gradient, sink});
    };
    if (!layer.needs_input_gradient()) return run(nullptr);
    write_gradient(x, store, [&](const Sink& sink) { run(&sink); });
  });
}

std::vector<float> NetworkExecutor::read_output(const Activation& x) const {
  if (x.index == 0) return read(x, DenseSource(images(), x.shape.channels));
  if (x.index == head_index_) {
    return read(x, DenseSource(Head::logits(activations_.saved<float>(x)), x.shape.channels));
  }
  if (fusion_[x.index].output != LayerFusion::Output::stored_by_next) return read(x, source_of(x));
  std::vector<float> values;
  with_pending_output(units_.at(x.index), [&](const Source& source) { values = read(x, source); });
  return values;
}

std::vector<float> NetworkExecutor::read_gradient(const Activation& x) const {
  return read(x, FusedInput(activations_.gradient(x)));
}

std::vector<float> NetworkExecutor::read(const Activation& x, const Source& source) const {
  std::vector<float> values(batch() * x.shape.size());
  copies_[x.index].run(source, DenseSink(values.data(), x.shape.channels), Visit::again);
  return values;
}

}  // namespace trainer::cpu

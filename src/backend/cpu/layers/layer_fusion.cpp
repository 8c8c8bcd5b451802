#include "backend/cpu/layers/layer_fusion.hpp"

#include <bit>

#include "backend/cpu/layers/gram_norm.hpp"

namespace trainer::cpu {
namespace {

std::optional<Activation> input_of(const InputLayer& /*layer*/) { return {}; }
std::optional<Activation> input_of(const auto& layer) { return layer.input; }

/// The next layer would repeat the convolution for each of its tiles in a row, so it must be narrow and have
/// enough pixels to give each thread whole rows. It must not need the scratch memory for a GramNorm either.
bool suits_convolved_input(const ConvShape& shape, const ConvShape& next, long threads) {
  constexpr long widest_next = 256, min_pixels_per_thread = 256;
  return std::has_single_bit(static_cast<unsigned long>(shape.outputs)) && shape.outputs > 2 * next.outputs &&
         next.outputs <= widest_next && shape.output_pixels() >= threads * min_pixels_per_thread;
}

}  // namespace

std::vector<LayerFusion> plan_fusion(const Network& network, const ExecutionPlan& execution) {
  const int layers = static_cast<int>(network.layers.size());
  std::vector<LayerFusion> fusion(layers);
  for (int index = layers - 1; index >= 0; --index) {
    const Layer& layer = network.layers[index];
    if (const auto input = std::visit([](const auto& any) { return input_of(any); }, layer)) {
      if (!fusion[input->index].last_reader) fusion[input->index].last_reader = index;
    }
    const auto* const conv = std::get_if<ConvLayer>(&layer);
    if (conv == nullptr) continue;
    if (conv->residual) fusion[conv->residual->index].adder = index;

    // A FusedInput adds at most two tensors, and can apply a ReLU only to their sum.
    const bool must_be_stored = conv->residual || (conv->relu && fusion[index].adder);
    const ConvShape shape = execution.shape_of(*conv);
    const auto* const next = std::get_if<ConvLayer>(&network.layers[index + 1]);
    const bool next_reads_all =
        next != nullptr && next->input.index == index && next->kernel == 1 && next->stride == 1;
    // In evaluation batch norm's factors are known beforehand.
    fusion[index].stores_result =
        shape.trains && (execution.algorithm == ConvAlgorithm::direct || !GramNorm::suits(shape));
    if (fusion[index].stores_result) {
      fusion[index].output = !must_be_stored  ? LayerFusion::Output::recomputed
                             : next_reads_all ? LayerFusion::Output::stored_by_next
                                              : LayerFusion::Output::stored;
    } else if (shape.trains && next_reads_all &&
               suits_convolved_input(shape, execution.shape_of(*next), execution.threads)) {
      fusion[index].output = LayerFusion::Output::stored_by_next;
    }
  }
  return fusion;
}

}  // namespace trainer::cpu

#include "backend/cpu/layers/layer_fusion.hpp"

namespace trainer::cpu {
namespace {

std::optional<Activation> input_of(const InputLayer& /*layer*/) { return {}; }
std::optional<Activation> input_of(const auto& layer) { return layer.input; }

}  // namespace

std::vector<LayerFusion> plan_fusion(const Network& network) {
  const int layers = static_cast<int>(network.layers.size());
  std::vector<LayerFusion> fusion(layers);
  std::vector<bool> is_residual(layers);
  for (int index = layers - 1; index >= 0; --index) {
    const Layer& layer = network.layers[index];
    if (const auto input = std::visit([](const auto& any) { return input_of(any); }, layer)) {
      if (!fusion[input->index].last_reader) fusion[input->index].last_reader = index;
    }
    const auto* const conv = std::get_if<ConvLayer>(&layer);
    if (conv == nullptr) continue;
    if (conv->residual) is_residual[conv->residual->index] = true;

    // A FusedInput adds at most two tensors, and can apply a ReLU only to their sum.
    const bool must_be_stored = conv->residual || (conv->relu && is_residual[index]);
    const auto* const next = std::get_if<ConvLayer>(&network.layers[index + 1]);
    const bool next_reads_all =
        next != nullptr && next->input.index == index && next->kernel == 1 && next->stride == 1;
    fusion[index].output = !must_be_stored  ? LayerFusion::Output::recomputed
                           : next_reads_all ? LayerFusion::Output::stored_by_next
                                            : LayerFusion::Output::stored;
  }
  return fusion;
}

}  // namespace trainer::cpu

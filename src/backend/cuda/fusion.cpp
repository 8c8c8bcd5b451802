#include "backend/cuda/fusion.hpp"

#include <type_traits>
#include <variant>

namespace trainer::cuda {
namespace {

bool adds_as_residual(const Layer& layer, const Activation& activation) {
  const auto* conv = std::get_if<ConvLayer>(&layer);
  return conv != nullptr && conv->residual && conv->residual->index == activation.index;
}

bool takes_as_input(const Layer& layer, const Activation& activation) {
  return std::visit(
      [&](const auto& any) {
        if constexpr (std::is_same_v<decltype(any), const InputLayer&>) {
          return false;
        } else {
          return any.input.index == activation.index;
        }
      },
      layer);
}

}  // namespace

Fusion::Fusion(const Plan& plan)
    : layers_(plan.network.layers), folded_into_(layers_.size()), skips_(layers_.size()) {
  for (const Layer& layer : layers_) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) fold(*conv, plan.norm_group != nullptr);
  }
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    if (const auto* conv = std::get_if<ConvLayer>(&*layer)) skip_residual_gradient(*conv);
  }
}

const Layer* Fusion::folded_into(const Activation& activation) const {
  const std::optional<int>& reader = folded_into_.at(activation.index);
  return reader ? &layers_[*reader] : nullptr;
}

bool Fusion::stores_residual_gradient(const ConvLayer& layer) const {
  return layer.residual && !is_folded(*layer.residual) && !skip_of(*layer.residual);
}

bool Fusion::adds_to_input_gradient(const ConvLayer& layer) const {
  const std::optional<Skip>& skip = skip_of(layer.input);
  return layer.shares_input && !(skip && skip->first_writer == layer.output.index);
}

/// A layer that reads the activation in both ways is listed twice.
std::vector<int> Fusion::readers_of(const Activation& activation) const {
  std::vector<int> readers;
  for (const Layer& layer : layers_) {
    if (takes_as_input(layer, activation)) readers.push_back(output_of(layer).index);
    if (adds_as_residual(layer, activation)) readers.push_back(output_of(layer).index);
  }
  return readers;
}

void Fusion::fold(const ConvLayer& layer, bool has_norm_group) {
  const std::vector<int> readers = readers_of(layer.output);
  if (readers.size() != 1) return;
  const Layer& reader = layers_[readers.front()];
  // A NormGroup's sums must come in the layers' order, so a shortcut cannot take its turn early.
  const bool is_shortcut = adds_as_residual(reader, layer.output) && !layer.relu && !has_norm_group;
  const bool folds = layer.residual ? std::holds_alternative<HeadLayer>(reader)
                                    : is_shortcut || std::holds_alternative<MaxPoolLayer>(reader);
  if (folds) folded_into_[layer.output.index] = readers.front();
}

/// A layer that gets a gradient of two terms has to store their sum, and its residual's gradient is the place
/// for that. Along a chain of blocks, every second one can therefore leave its residual's gradient out.
void Fusion::skip_residual_gradient(const ConvLayer& layer) {
  if (!stores_residual_gradient(layer) || skip_of(layer.output)) return;
  const auto* writer = std::get_if<ConvLayer>(&writer_of(*layer.residual));
  if (writer == nullptr || !stores_residual_gradient(*writer)) return;
  const std::vector<int> readers = readers_of(*layer.residual);
  if (readers.size() < 2) return;
  // The layer itself is the last reader.
  skips_[layer.residual->index] = Skip{layer.output, readers[readers.size() - 2]};
}

}  // namespace trainer::cuda

#include "model/initialize.hpp"

#include <algorithm>
#include <cmath>

#include "support/random.hpp"

namespace trainer {
namespace {

constexpr std::uint64_t stream_id = 0x696e6974;

/// Box and Muller's method makes two values from two uniform ones, for which one draw has bits enough in
/// fp32.
void fill_normally(Range range, float deviation, Random random, std::vector<float>& weights) {
  for (std::size_t i = range.offset; i < range.end(); i += 2) {
    constexpr float two_pi = 6.2831853F;
    const std::uint64_t bits = random.bits();
    const float radius =
        deviation * std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * 0x1p-24F));
    const float angle = two_pi * 0x1p-24F * static_cast<float>(bits & 0xffffff);
    const float x = radius * std::cos(angle), y = radius * std::sin(angle);
    weights[i] = x;
    if (i + 1 < range.end()) weights[i + 1] = y;
  }
}

void zero_last_scales(const Network& network, std::vector<float>& weights) {
  for (const Layer& layer : network.layers) {
    const auto* conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->residual) std::fill_n(&weights[conv->scale.offset], conv->scale.size, 0.0F);
  }
}

}  // namespace

std::vector<float> initial_weights(const Network& network, std::uint64_t seed, LastScale last_scale) {
  std::vector<float> weights(network.flat_size());
  const double head_bound = 1 / std::sqrt(network.head().input.shape.channels);
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
  for (const Parameter& parameter : network.parameters) {
    const Range range = parameter.range;
    Random random{stream_id, seed, range.offset};
    if (parameter.role == Role::filter) {
      const double deviation = std::sqrt(2.0 * parameter.shape[1] / range.size);  // Kaiming's fan-out rule
      fill_normally(range, static_cast<float>(deviation), random, weights);
    } else if (is_in_head(parameter.role)) {
      std::generate_n(&weights[range.offset], range.size,
                      [&] { return static_cast<float>(random.uniform(-head_bound, head_bound)); });
    } else if (parameter.role == Role::scale || parameter.role == Role::running_variance) {
      std::fill_n(weights.data() + range.offset, range.size, 1.0F);
    }
  }
  if (last_scale == LastScale::zero) zero_last_scales(network, weights);
  return weights;
}

}  // namespace trainer

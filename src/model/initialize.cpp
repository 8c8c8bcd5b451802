#include "model/initialize.hpp"

#include <algorithm>
#include <cmath>

#include "support/random.hpp"

namespace trainer {
namespace {

template <typename Draw>
void fill_randomly(std::vector<float>& weights, Range range, std::uint64_t seed, Draw draw) {
  constexpr std::uint64_t stream_id = 0x696e6974;
#ifdef _OPENMP
#pragma omp parallel for
#endif
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    Random random{stream_id, seed, i};
    weights[i] = static_cast<float>(draw(random));
  }
}

void zero_last_scales(const Network& network, std::vector<float>& weights) {
  for (const Layer& layer : network.layers) {
    const auto* conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->residual) std::fill_n(&weights[conv->scale.offset], conv->scale.size, 0.0F);
  }
}

}  // namespace

std::vector<float> initial_weights(const Network& network, std::uint64_t seed, LastScale last_scale,
                                   Drawn drawn) {
  std::vector<float> weights(network.flat_size());
  const double head_bound = 1 / std::sqrt(network.head().input.shape.channels);
  for (const Parameter& parameter : network.parameters) {
    if (drawn == Drawn::head && !is_in_head(parameter.role)) continue;
    const Range range = parameter.range;
    if (parameter.role == Role::filter) {
      const double deviation = std::sqrt(2.0 * parameter.shape[1] / range.size);  // Kaiming's fan-out rule
      fill_randomly(weights, range, seed, [=](Random& random) { return deviation * random.normal(); });
    } else if (is_in_head(parameter.role)) {
      fill_randomly(weights, range, seed,
                    [=](Random& random) { return random.uniform(-head_bound, head_bound); });
    } else if (parameter.role == Role::scale || parameter.role == Role::running_variance) {
      std::fill_n(weights.data() + range.offset, range.size, 1.0F);
    }
  }
  if (last_scale == LastScale::zero) zero_last_scales(network, weights);
  return weights;
}

}  // namespace trainer

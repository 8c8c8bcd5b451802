// The flags about the exchange of gradients, in the terms of comm/.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "comm/exchange.hpp"
#include "train/config.hpp"

namespace trainer {

/// How gradients are cut up and summed: the values of two flags, which --autotune can choose.
struct Tuning {
  double fusion_threshold_mb = 0;
  std::string allreduce_algorithm;
  int ranks = 0;        ///< That it was chosen for; 0 if it was not
  std::string backend;  ///< Likewise
};

/// By AllreduceAlgorithm.
inline constexpr std::array<const char*, 3> algorithm_names{"auto", "hierarchical", "library"};

/// A name that this version does not know comes to `automatic`.
inline AllreduceAlgorithm algorithm_named(const std::string& name) {
  const auto* const found = std::ranges::find(algorithm_names, name);
  return static_cast<AllreduceAlgorithm>(found == algorithm_names.end() ? 0 : found - algorithm_names.begin());
}

inline std::size_t bytes_of(double megabytes) { return static_cast<std::size_t>(megabytes * (1 << 20)); }

inline comm::ExchangeOptions exchange_options(const Config& config) {
  using comm::Number;
  return {bytes_of(config.fusion_threshold_mb), algorithm_named(config.allreduce_algorithm),
          config.fp16_allreduce ? Number::fp16 : (config.bf16_allreduce ? Number::bf16 : Number::fp32),
          static_cast<float>(config.gradient_predivide_factor), config.use_adasum};
}

}  // namespace trainer

#pragma once

#include <benchmark/benchmark.h>

#include "backend/cpu/matrix.hpp"
#include "backend/cpu/pages.hpp"

namespace trainer::cpu {

/// Small numbers, whether they are read as fp32 or as bf16.
inline Pages filled(long floats) {
  Pages pages(floats * sizeof(float));
  for (long i = 0; i < floats; ++i) pages.floats()[i] = static_cast<float>(i % 17 - 8) / 64;
  return pages;
}

struct OwnedTensor {
  OwnedTensor(long pixels, long channels, Type type = Type::fp32)
      : pages(filled(pixels * padded(channels))), view{pages.data(), padded(channels), type} {}

  Pages pages;
  Tensor view;
};

inline void count_flops(benchmark::State& state, double flops) {
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace trainer::cpu

#pragma once

#include <benchmark/benchmark.h>

#include "backend/cpu/runtime/mapped_memory.hpp"
#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

/// Returns memory filled with numbers that are small whether they are read as fp32 or as bf16.
inline MappedMemory filled_memory(long floats) {
  MappedMemory memory(floats * sizeof(float));
  for (long i = 0; i < floats; ++i) memory.floats()[i] = static_cast<float>(i % 17 - 8) / 64;
  return memory;
}

struct OwnedTensor {
  OwnedTensor(long pixels, long channels, ElementType type = ElementType::fp32)
      : memory(filled_memory(pixels * padded(channels))), view{memory.data(), padded(channels), type} {}

  MappedMemory memory;
  Tensor view;
};

inline void count_flops(benchmark::State& state, double flops) {
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace trainer::cpu

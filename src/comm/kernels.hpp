// The kernels around a reduction, described as plain data that the host or a GPU executes. All pointers refer
// to device memory, and all offsets and counts are multiples of Parameter::alignment. The "wire" is the
// buffer that is sent between ranks. nvcc must be able to compile this header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "model/network.hpp"

#ifdef __CUDACC__
#define TRAINER_ON_ANY_DEVICE __host__ __device__
#else
#define TRAINER_ON_ANY_DEVICE
#endif

namespace trainer::comm {

enum class DataType { fp32, fp16, bf16 };

constexpr std::size_t size_of(DataType type) { return type == DataType::fp32 ? 4 : 2; }

struct DeviceSpan {
  void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::fp32;

  std::size_t bytes() const { return count * size_of(type); }
  DeviceSpan part(Range range) const {
    return {static_cast<std::byte*>(data) + range.offset * size_of(type), range.size, type};
  }
};

/// A contiguous part of one tensor, small enough for one GPU thread block.
struct TensorChunk {
  static constexpr std::size_t max_size = Parameter::chunk_size;

  std::size_t flat = 0;  ///< This is its offset in the flat buffer.
  std::size_t wire = 0;  ///< This is its offset in the wire buffer, where chunks are contiguous.
  std::size_t size = 0;
  /// These delimit the chunks of the same tensor within the list.
  int tensor_begin = 0;
  int tensor_end = 0;
};

struct ChunkList {
  const TensorChunk* list = nullptr;
  int count = 0;
};

/// Packing computes wire = factor * flat, and unpacking flat = factor * wire. An fp16 wire is also scaled by
/// wire_scale().
struct PackArgs {
  ChunkList chunks;
  float* flat = nullptr;
  DeviceSpan wire;
  float factor = 1;
  /// Holds the bits of each chunk's largest magnitude. As integers they order like the floats, with NaN last.
  std::uint32_t* abs_max = nullptr;
  int headroom_bits = 0;  ///< The sum may exceed every term by this many bits.
};

struct FindAbsMax : PackArgs {};
struct PackTensors : PackArgs {};
struct UnpackTensors : PackArgs {};

/// Adds `terms` consecutive arrays to `sum`, in order and in fp32.
struct AddTerms {
  DeviceSpan sum;
  const void* from = nullptr;
  int terms = 0;
};

/// Computes to = keep * to + factor * from.
struct AddScaled {
  float* to = nullptr;
  float keep = 1;
  const float* from = nullptr;
  float factor = 1;
  std::size_t count = 0;
};

struct DotProducts {
  double aa = 0;
  double ab = 0;
  double bb = 0;
};

/// The wire buffers of two ranks. Only the elements in `window` are used.
struct AdasumPair {
  ChunkList chunks;
  Range window;
  DataType type = DataType::fp32;
  const void* a = nullptr;
  const void* b = nullptr;
  DotProducts* dots = nullptr;  ///< There is one entry for each chunk.
};

struct ComputeDots : AdasumPair {};
struct AddDots {
  DotProducts* sum = nullptr;
  const DotProducts* from = nullptr;
  int count = 0;
};
/// Computes the Adasum of each tensor. `result` may alias `a` or `b`.
struct AdasumMerge : AdasumPair {
  void* result = nullptr;
};

inline constexpr float largest_fp16 = 65504;

/// Returns the largest power of two that keeps a tensor's scaled sum under 2^15. That minimizes fp16
/// underflow and leaves a factor of two for rounding.
TRAINER_ON_ANY_DEVICE inline float wire_scale(const PackArgs& packing, const TensorChunk& chunk) {
  if (packing.wire.type != DataType::fp16) return 1;
  std::uint32_t max_bits = 0;
  for (int i = chunk.tensor_begin; i < chunk.tensor_end; ++i) {
    if (packing.abs_max[i] > max_bits) max_bits = packing.abs_max[i];
  }
  constexpr int mantissa_bits = 23, bias = 127, limit = 100;
  const int max_exponent = static_cast<int>(max_bits >> mantissa_bits) - bias + 1;
  const int wanted = 15 - packing.headroom_bits - max_exponent;
  const int exponent = wanted > limit ? limit : (wanted < 1 - bias ? 1 - bias : wanted);
  const std::uint32_t bits = static_cast<std::uint32_t>(exponent + bias) << mantissa_bits;
  float scale = 0;
  memcpy(&scale, &bits, sizeof(scale));
  return scale;
}

/// A half-open interval of offsets in the wire buffer.
struct WireInterval {
  std::size_t begin = 0;
  std::size_t end = 0;
};

TRAINER_ON_ANY_DEVICE inline WireInterval overlap(const TensorChunk& chunk, const Range& window) {
  const std::size_t chunk_end = chunk.wire + chunk.size, window_end = window.offset + window.size;
  return {chunk.wire > window.offset ? chunk.wire : window.offset,
          chunk_end < window_end ? chunk_end : window_end};
}

struct AdasumWeights {
  float a = 1;
  float b = 1;
};

/// The weight of a is 1 - a.b / (2 a.a), and that of b is 1 - a.b / (2 b.b) (Maleki et al., 2021).
TRAINER_ON_ANY_DEVICE inline AdasumWeights adasum_weights(const DotProducts* dots, const TensorChunk& chunk) {
  DotProducts sum;
  for (int i = chunk.tensor_begin; i < chunk.tensor_end; ++i) {
    sum.aa += dots[i].aa;
    sum.ab += dots[i].ab;
    sum.bb += dots[i].bb;
  }
  return {static_cast<float>(sum.aa == 0 ? 1 : 1 - sum.ab / (2 * sum.aa)),
          static_cast<float>(sum.bb == 0 ? 1 : 1 - sum.ab / (2 * sum.bb))};
}

}  // namespace trainer::comm

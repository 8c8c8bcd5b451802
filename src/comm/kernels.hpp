// The arithmetic around a reduction, as plain data that the host or a GPU carries out. All pointers are to
// the device's memory, and all offsets and counts are multiples of Parameter::alignment. .cu files include
// this.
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

enum class Number { fp32, fp16, bf16 };

constexpr std::size_t size_of(Number type) { return type == Number::fp32 ? 4 : 2; }

struct Values {
  void* data = nullptr;
  std::size_t count = 0;
  Number type = Number::fp32;

  std::size_t bytes() const { return count * size_of(type); }
  Values part(Range range) const {
    return {static_cast<std::byte*>(data) + range.offset * size_of(type), range.size, type};
  }
};

/// A run of one tensor's elements, small enough for one block of a GPU.
struct Piece {
  static constexpr std::size_t largest = 16384;

  std::size_t flat = 0;  ///< Its offset in the flat buffer
  std::size_t wire = 0;  ///< And among the values that travel, where pieces follow each other
  std::size_t size = 0;
  /// The pieces of its tensor, in the same list.
  int tensor_begin = 0;
  int tensor_end = 0;
};

struct Pieces {
  const Piece* list = nullptr;
  int count = 0;
};

/// wire = factor * flat, or the other way round. In fp16 the wire also carries wire_scale().
struct Packing {
  Pieces pieces;
  float* flat = nullptr;
  Values wire;
  float factor = 1;
  /// The bits of each piece's largest magnitude, which order as the floats do and put NaN on top.
  std::uint32_t* peaks = nullptr;
  int headroom_bits = 0;  ///< The sum may be this much larger than any term
};

struct FindPeaks : Packing {};
struct Pack : Packing {};
struct Unpack : Packing {};

/// Adds `terms` arrays that follow each other to `sum`, in order and in fp32.
struct Add {
  Values sum;
  const void* from = nullptr;
  int terms = 0;
};

struct Dots {
  double aa = 0;
  double ab = 0;
  double bb = 0;
};

/// Two ranks' wires, of which only `window` is looked at.
struct Pair {
  Pieces pieces;
  Range window;
  Number type = Number::fp32;
  const void* a = nullptr;
  const void* b = nullptr;
  Dots* dots = nullptr;  ///< By piece
};

struct FindDots : Pair {};
struct AddDots {
  Dots* sum = nullptr;
  const Dots* from = nullptr;
  int count = 0;
};
/// Adasum of each tensor. `result` may be a or b.
struct Merge : Pair {
  void* result = nullptr;
};

inline constexpr float largest_fp16 = 65504;

/// The power of two that lifts a tensor as far from fp16's underflow as it can go while its sum stays under
/// 2^15, which leaves a factor of two for rounding.
TRAINER_ON_ANY_DEVICE inline float wire_scale(const Packing& packing, const Piece& piece) {
  if (packing.wire.type != Number::fp16) return 1;
  std::uint32_t peak = 0;
  for (int i = piece.tensor_begin; i < piece.tensor_end; ++i) {
    if (packing.peaks[i] > peak) peak = packing.peaks[i];
  }
  constexpr int mantissa_bits = 23, bias = 127, limit = 100;
  const int above_peak = static_cast<int>(peak >> mantissa_bits) - bias + 1;
  const int wanted = 15 - packing.headroom_bits - above_peak;
  const int exponent = wanted > limit ? limit : (wanted < 1 - bias ? 1 - bias : wanted);
  const std::uint32_t bits = static_cast<std::uint32_t>(exponent + bias) << mantissa_bits;
  float scale = 0;
  memcpy(&scale, &bits, sizeof(scale));
  return scale;
}

/// Offsets on the wire.
struct Overlap {
  std::size_t begin = 0;
  std::size_t end = 0;
};

TRAINER_ON_ANY_DEVICE inline Overlap overlap(const Piece& piece, const Range& window) {
  const std::size_t piece_end = piece.wire + piece.size, window_end = window.offset + window.size;
  return {piece.wire > window.offset ? piece.wire : window.offset,
          piece_end < window_end ? piece_end : window_end};
}

struct Weights {
  float a = 1;
  float b = 1;
};

/// 1 - a.b / 2|a|^2 for a, and likewise for b (Maleki et al., 2021).
TRAINER_ON_ANY_DEVICE inline Weights adasum_weights(const Dots* dots, const Piece& piece) {
  Dots sum;
  for (int i = piece.tensor_begin; i < piece.tensor_end; ++i) {
    sum.aa += dots[i].aa;
    sum.ab += dots[i].ab;
    sum.bb += dots[i].bb;
  }
  return {static_cast<float>(sum.aa == 0 ? 1 : 1 - sum.ab / (2 * sum.aa)),
          static_cast<float>(sum.bb == 0 ? 1 : 1 - sum.ab / (2 * sum.bb))};
}

}  // namespace trainer::comm

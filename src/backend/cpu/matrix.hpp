// Activations are tensors with a row for each pixel of the batch and a column for each channel. Kernels
// never compute on them: they work on small fp32 matrices in one core's cache.
#pragma once

#include <cstddef>
#include <span>

#include "backend/cpu/tiling.hpp"

namespace trainer::cpu {

enum class Type { fp32, bf16 };

constexpr long bytes_of(Type type) { return type == Type::bf16 ? 2 : 4; }

struct Tensor {
  std::byte* data = nullptr;
  long channels = 0;  ///< Padded
  Type type = Type::fp32;
  /// Too large to be in cache when it is next read, so it is written straight to memory.
  bool bypasses_cache = false;

  explicit operator bool() const { return data != nullptr; }
  /// In the first row, if there is a tensor.
  template <typename Element>
  Element* column(long channel) const {
    return data != nullptr ? reinterpret_cast<Element*>(data) + channel : nullptr;
  }
  std::byte* at(long pixel, long channel) const {
    return data + (pixel * channels + channel) * bytes_of(type);
  }
};

struct ConstMatrix {
  const float* data = nullptr;
  long stride = 0;
};

/// Row-major, in scratch memory.
struct Matrix {
  float* data = nullptr;
  long stride = 0;

  /// An odd number of lines, which spreads a column over all of a cache's sets.
  static constexpr long stride_for(long columns) {
    return (ceil_div(columns, line_floats) | 1) * line_floats;
  }

  float* operator[](long row) const { return data + row * stride; }
  Matrix from(long row, long column) const { return {(*this)[row] + column, stride}; }
  operator ConstMatrix() const { return {data, stride}; }
};

/// The tensor's row for each row of a matrix.
using Pixels = std::span<const long>;
/// A row that lies outside the image. It reads as zeros and is never written.
inline constexpr long no_pixel = -1;
/// No list of Pixels is longer.
inline constexpr long most_pixels = 256;

}  // namespace trainer::cpu

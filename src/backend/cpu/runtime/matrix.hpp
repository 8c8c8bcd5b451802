// Activations are Tensors, with a row for each pixel of the batch and a column for each channel. Kernels
// never compute on a Tensor directly: they work on a small fp32 Matrix in one core's cache.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <span>

#include "backend/cpu/runtime/tiling.hpp"

namespace trainer::cpu {

enum class ElementType { fp32, bf16 };

constexpr long bytes_of(ElementType type) { return type == ElementType::bf16 ? 2 : 4; }

struct Tensor {
  std::byte* data = nullptr;
  long channels = 0;  ///< The channel count with padding.
  ElementType type = ElementType::fp32;
  /// A tensor that would leave the cache before its next read is written with non-temporal stores.
  bool bypasses_cache = false;

  explicit operator bool() const { return data != nullptr; }
  /// Returns the first row's element of `channel`, or null if the tensor is unset.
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

/// A row-major view of scratch memory.
struct Matrix {
  float* data = nullptr;
  long stride = 0;

  /// Returns a stride of an odd number of cache lines, which spreads a column over all of a cache's sets.
  static constexpr long stride_for(long columns) {
    return (ceil_div(columns, cache_line_floats) | 1) * cache_line_floats;
  }

  float* operator[](long row) const { return data + row * stride; }
  Matrix from(long row, long column) const { return {(*this)[row] + column, stride}; }
  operator ConstMatrix() const { return {data, stride}; }
};

/// Each entry is the row of a Tensor that belongs to one row of a Matrix.
using PixelIndices = std::span<const long>;
/// This index marks a pixel outside the image, which reads as zeros and is never written.
inline constexpr long no_pixel = -1;
/// A list of PixelIndices has at most this many entries.
inline constexpr long max_pixel_indices = 256;
using PixelIndexBuffer = std::array<long, max_pixel_indices>;

inline PixelIndices consecutive_pixels(Interval range, PixelIndexBuffer& buffer) {
  std::iota(buffer.begin(), buffer.begin() + range.size, range.begin);
  return PixelIndices(buffer).first(range.size);
}

}  // namespace trainer::cpu

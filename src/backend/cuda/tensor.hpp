#pragma once

#include <cstddef>

#include "backend/cuda/options.hpp"

namespace trainer::cuda {

inline std::size_t element_bytes(Precision precision) {
  return precision == Precision::bf16 || precision == Precision::fp16 ? 2 : 4;
}

/// [image][row][column][channel] in device memory, 16-byte aligned and with fewer than 2^31 elements.
/// A filter is one too, with an "image" for each output channel.
struct Tensor {
  void* data = nullptr;
  Precision precision = Precision::fp32;
  int images = 0;
  Shape shape;

  /// Seen as a matrix with a column for each channel.
  int rows() const { return images * shape.height * shape.width; }
  std::size_t size() const { return images * shape.size(); }
  std::size_t bytes() const { return size() * element_bytes(precision); }
};

}  // namespace trainer::cuda

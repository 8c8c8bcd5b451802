#pragma once

#include <cstddef>

#include "backend/cuda/options.hpp"

namespace trainer::cuda {

inline std::size_t element_bytes(Precision precision) {
  return precision == Precision::bf16 || precision == Precision::fp16 ? 2 : 4;
}

/// A tensor is [image][row][column][channel] in device memory, is 16-byte aligned, and has fewer than 2^31
/// elements. A filter is a tensor too, with an "image" for each output channel.
struct Tensor {
  void* data = nullptr;
  Precision precision = Precision::fp32;
  int images = 0;
  Shape shape;

  /// Returns the rows of the tensor seen as a matrix with a column for each channel.
  int rows() const { return images * shape.height * shape.width; }
  std::size_t size() const { return images * shape.size(); }
  std::size_t bytes() const { return size() * element_bytes(precision); }
};

}  // namespace trainer::cuda

// Tensors without padding, as oneDNN and callers outside the back end have them.
#pragma once

#include <cstring>

#include "backend/cpu/product.hpp"
#include "backend/cpu/streams.hpp"

namespace trainer::cpu {

class DenseSource final : public Source {
 public:
  DenseSource(const float* values, long channels) : values_(values), channels_(channels) {}

  void read(Pixels pixels, Span columns, Matrix to, Visit /*visit*/) const override {
    for (long row = 0; row < std::ssize(pixels); ++row) {
      const long count = pixels[row] == no_pixel ? 0 : std::min(columns.size, channels_ - columns.begin);
      if (count > 0) std::copy_n(values_ + pixels[row] * channels_ + columns.begin, count, to[row]);
      std::fill(to[row] + count, to[row] + columns.size, 0.0F);
    }
  }
  void prefetch(Pixels /*pixels*/, Span /*columns*/, Prefetch& /*list*/) const override {}

 private:
  const float* values_;
  long channels_;
};

/// For bf16 it overwrites the matrices that it is given.
class DenseSink final : public Sink {
 public:
  DenseSink(float* memory, long channels, Type type = Type::fp32)
      : tensor_{reinterpret_cast<std::byte*>(memory), channels, type} {}

  void write(Pixels pixels, Span columns, Matrix from, long /*part*/) const override {
    deep_rows(tensor_.type, from, {std::ssize(pixels), columns.size});
    const long bytes = std::min(columns.size, tensor_.channels - columns.begin) * bytes_of(tensor_.type);
    for (long row = 0; row < std::ssize(pixels); ++row) {
      if (pixels[row] != no_pixel) std::memcpy(tensor_.at(pixels[row], columns.begin), from[row], bytes);
    }
  }
  void prefetch(Pixels /*pixels*/, Span /*columns*/, Prefetch& /*list*/) const override {}

 private:
  Tensor tensor_;
};

}  // namespace trainer::cpu

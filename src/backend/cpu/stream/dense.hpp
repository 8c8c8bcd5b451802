// A Source and a Sink for tensors without padding, which oneDNN and callers outside the back end use.
#pragma once

#include <cstring>

#include "backend/cpu/gemm/operand_packing.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

class DenseSource final : public Source {
 public:
  DenseSource(const float* values, long channels) : values_(values), channels_(channels) {}

  void read(PixelIndices pixels, Interval columns, Matrix to, Visit /*visit*/) const override {
    for (long row = 0; row < std::ssize(pixels); ++row) {
      const long count = pixels[row] == no_pixel ? 0 : std::min(columns.size, channels_ - columns.begin);
      if (count > 0) std::copy_n(values_ + pixels[row] * channels_ + columns.begin, count, to[row]);
      std::fill(to[row] + count, to[row] + columns.size, 0.0F);
    }
  }
  void prefetch(PixelIndices /*pixels*/, Interval /*columns*/, PrefetchQueue& /*queue*/) const override {}

 private:
  const float* values_;
  long channels_;
};

/// In bf16, write() overwrites the matrix that it is given.
class DenseSink final : public Sink {
 public:
  DenseSink(float* memory, long channels, ElementType type = ElementType::fp32)
      : tensor_{reinterpret_cast<std::byte*>(memory), channels, type} {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long /*slot*/) const override {
    if (tensor_.type == ElementType::bf16)
      pack_rows(GemmMethod::bf16, from, {std::ssize(pixels), columns.size}, from);
    const long bytes = std::min(columns.size, tensor_.channels - columns.begin) * bytes_of(tensor_.type);
    for (long row = 0; row < std::ssize(pixels); ++row) {
      if (pixels[row] != no_pixel) std::memcpy(tensor_.at(pixels[row], columns.begin), from[row], bytes);
    }
  }
  void prefetch(PixelIndices /*pixels*/, Interval /*columns*/, PrefetchQueue& /*queue*/) const override {}

 private:
  Tensor tensor_;
};

}  // namespace trainer::cpu

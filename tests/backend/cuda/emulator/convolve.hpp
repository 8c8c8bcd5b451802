#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>

namespace trainer::emulator {

/// A tensor as it was described to cuDNN, with its dimensions in NCHW order.
struct StridedTensor {
  void* data = nullptr;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::array<std::int64_t, 4> dimensions{};
  std::array<std::int64_t, 4> strides{};
};

enum Operand { input, filter, output };

struct ConvolutionCall {
  std::array<StridedTensor, 3> operands;
  Operand result = output;
  std::array<std::int64_t, 2> padding{};
  std::array<std::int64_t, 2> stride{};
  float alpha = 1;
  float beta = 0;
  bool tensor_cores = false;  ///< Whether fp32 operands are truncated to TF32
  bool is_wrong = false;
  void* addend = nullptr;  ///< If it is set, `beta` multiplies it instead of the result, whose layout it has.
};

/// Computes the convolution. Call it only from a stream's work.
void convolve(const ConvolutionCall& convolution);

}  // namespace trainer::emulator

#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>

namespace trainer::emulator {

/// As cuDNN was told of it, with dimensions in the order NCHW.
struct StridedTensor {
  void* data = nullptr;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::array<std::int64_t, 4> dimensions{};
  std::array<std::int64_t, 4> strides{};
};

enum Operand { input, filter, output };

struct Convolution {
  std::array<StridedTensor, 3> operands;
  Operand result = output;
  std::array<std::int64_t, 2> padding{};
  std::array<std::int64_t, 2> stride{};
  float alpha = 1;
  float beta = 0;
  bool tensor_cores = false;  ///< They cut fp32 operands down to TF32
  bool is_wrong = false;
};

/// A stream's work.
void convolve(const Convolution& convolution);

}  // namespace trainer::emulator

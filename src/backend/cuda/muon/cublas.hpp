// This wraps the part of cuBLASLt that we use. Its matrices are stored column by column.
#pragma once

#include <cublasLt.h>

#include <cstdint>

#include "backend/cuda/options.hpp"
#include "backend/cuda/runtime.hpp"

namespace trainer::cuda {

using CublasHandle = Owned<cublasLtHandle_t, cublasLtDestroy>;
CublasHandle make_cublas_handle();

/// Dense matrices of one shape, `stride` elements apart.
struct MatrixBatch {
  int rows = 0;
  int columns = 0;
  std::int64_t stride = 0;
};

/// Describes result = alpha * left * right + beta * addend for each of `count` matrices, with sums in fp32.
class BatchedMatmul {
 public:
  enum class Transpose { neither, left, right };
  struct Shapes {
    MatrixBatch left, right, result;
    int count = 1;
    Transpose transpose = Transpose::neither;
  };
  /// Every matrix must start on a multiple of 256 bytes.
  struct Operands {
    void* result = nullptr;
    const void* left = nullptr;
    const void* right = nullptr;
    const void* addend = nullptr;  ///< It has the result's shape, and may be null if `beta` is 0.
    float alpha = 1;
    float beta = 0;
  };

  BatchedMatmul(Precision precision, const Shapes& shapes);
  void run(cublasLtHandle_t handle, const Stream& stream, const Operands& operands) const;

 private:
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> left_, right_, result_;
};

}  // namespace trainer::cuda

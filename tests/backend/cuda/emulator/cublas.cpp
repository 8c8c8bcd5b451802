// The real cuBLASLt makes and checks the descriptors. Only a product's execution is ours, and the linker's
// --wrap sends the back end's calls here.
#include <cublasLt.h>

#include <bit>
#include <cstdint>
#include <utility>

#include "backend/cuda/emulator/convolve.hpp"
#include "backend/cuda/emulator/emulator.hpp"

namespace trainer::emulator {
namespace {

template <typename T, typename Get, typename Described, typename Attribute>
T cublas_attribute(Get get, Described descriptor, Attribute name) {
  T value{};
  std::size_t written = 0;
  if (get(descriptor, name, &value, sizeof(value), &written) != CUBLAS_STATUS_SUCCESS ||
      written != sizeof(value))
    fail("cuBLASLt has no attribute " + std::to_string(name) + " of that size");
  return value;
}

/// Returns the matrices as an image each, with a pixel for each row and a channel for each column.
StridedTensor as_tensor(const void* data, cublasLtMatrixLayout_t layout, bool is_transposed) {
  const auto wide = [&](cublasLtMatrixLayoutAttribute_t name) {
    return cublas_attribute<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout, name);
  };
  const auto narrow = [&](cublasLtMatrixLayoutAttribute_t name) {
    return cublas_attribute<std::int32_t>(cublasLtMatrixLayoutGetAttribute, layout, name);
  };
  const int type = narrow(CUBLASLT_MATRIX_LAYOUT_TYPE);
  StridedTensor tensor{
      const_cast<void*>(data),
      type == CUDA_R_16BF  ? CUDNN_DATA_BFLOAT16
      : type == CUDA_R_16F ? CUDNN_DATA_HALF
                           : CUDNN_DATA_FLOAT,
      {narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), wide(CUBLASLT_MATRIX_LAYOUT_COLS),
       wide(CUBLASLT_MATRIX_LAYOUT_ROWS), 1},
      {wide(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), wide(CUBLASLT_MATRIX_LAYOUT_LD), 1, 1}};
  // Without an algorithm, cuBLASLt chooses one for this alignment.
  const std::size_t batch_bytes = tensor.strides[0] * (type == CUDA_R_32F ? 4 : 2);
  if ((std::bit_cast<std::uintptr_t>(data) | batch_bytes) % 256 != 0)
    fail("a matrix for cuBLASLt does not start on a multiple of 256 bytes");
  if (is_transposed) {
    std::swap(tensor.dimensions[1], tensor.dimensions[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

StridedTensor matrix_at(StridedTensor batch, std::int64_t index) {
  batch.data = static_cast<std::byte*>(batch.data) +
               index * batch.strides[0] * (batch.type == CUDNN_DATA_FLOAT ? 4 : 2);
  batch.dimensions[0] = 1;
  return batch;
}

}  // namespace
}  // namespace trainer::emulator

using namespace trainer::emulator;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

cublasStatus_t __wrap_cublasLtCreate(int** handle) {
  *handle = new int;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t __wrap_cublasLtDestroy(const int* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

/// Each product runs as a 1x1 convolution, whose filters are the right operand's columns.
cublasStatus_t __wrap_cublasLtMatmul(int* /*handle*/, cublasLtMatmulDesc_t operation, const float* alpha,
                                     const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                                     cublasLtMatrixLayout_t b_layout, const float* beta, const void* c,
                                     cublasLtMatrixLayout_t c_layout, void* d,
                                     cublasLtMatrixLayout_t d_layout,
                                     const cublasLtMatmulAlgo_t* /*algorithm*/, void* /*workspace*/,
                                     std::size_t /*workspace_bytes*/, cudaStream_t stream) {
  const auto setting = [&](cublasLtMatmulDescAttributes_t name) {
    return cublas_attribute<std::int32_t>(cublasLtMatmulDescGetAttribute, operation, name);
  };
  const StridedTensor left = as_tensor(a, a_layout, setting(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T),
                      right = as_tensor(b, b_layout, setting(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T),
                      addend = as_tensor(c, c_layout, false), result = as_tensor(d, d_layout, false);
  const auto [count, columns, rows, one] = result.dimensions;
  const std::int64_t depth = left.dimensions[1];
  if (left.dimensions != std::array{count, depth, rows, one} || addend.dimensions != result.dimensions ||
      right.dimensions != std::array{count, columns, depth, one} || d == a || d == b) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  ConvolutionCall call{
      .stride = {1, 1},
      .alpha = *alpha,
      .beta = *beta,
      .tensor_cores = setting(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32};
  for (std::int64_t i = 0; i < count; ++i) {
    const StridedTensor filters{matrix_at(right, i).data,
                                right.type,
                                {columns, depth, 1, 1},
                                {right.strides[1], right.strides[2], 1, 1}};
    call.operands = {matrix_at(left, i), filters, matrix_at(result, i)};
    call.addend = matrix_at(addend, i).data;
    enqueue(stream, [call] { convolve(call); });
  }
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "backend/cuda/muon/cublas.hpp"

#include <string>

#include "support/error.hpp"

namespace trainer::cuda {
namespace {

void check_cublas(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(std::string("cuBLASLt could not ") + action + ": " + cublasLtGetStatusString(status));
}

auto describe_matrices(Precision precision, const MatrixBatch& batch, std::int32_t count) {
  const cudaDataType type = precision == Precision::bf16   ? CUDA_R_16BF
                            : precision == Precision::fp16 ? CUDA_R_16F
                                                           : CUDA_R_32F;
  cublasLtMatrixLayout_t created = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&created, type, batch.rows, batch.columns, batch.rows),
               "describe a matrix");
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout(created);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check_cublas(cublasLtMatrixLayoutSetAttribute(created, name, &value, sizeof(value)), "describe a batch");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch.stride);
  return layout;
}

}  // namespace

CublasHandle make_cublas_handle() {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle), "start");
  return CublasHandle(handle);
}

BatchedMatmul::BatchedMatmul(Precision precision, const Shapes& shapes)
    : left_(describe_matrices(precision, shapes.left, shapes.count)),
      right_(describe_matrices(precision, shapes.right, shapes.count)),
      result_(describe_matrices(precision, shapes.result, shapes.count)) {
  const cublasComputeType_t arithmetic =
      precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  check_cublas(cublasLtMatmulDescCreate(&operation, arithmetic, CUDA_R_32F), "describe a product");
  operation_.reset(operation);
  if (shapes.transpose == Transpose::neither) return;
  const cublasLtMatmulDescAttributes_t which =
      shapes.transpose == Transpose::left ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB;
  const std::int32_t transposed = CUBLAS_OP_T;
  check_cublas(cublasLtMatmulDescSetAttribute(operation, which, &transposed, sizeof(transposed)),
               "describe a product");
}

void BatchedMatmul::run(cublasLtHandle_t handle, const Stream& stream, const Operands& operands) const {
  const void* const addend = operands.addend != nullptr ? operands.addend : operands.result;
  // cuBLASLt chooses the algorithm, and remembers it. Without a workspace it splits no sum among blocks.
  check_cublas(
      cublasLtMatmul(handle, operation_.get(), &operands.alpha, operands.left, left_.get(), operands.right,
                     right_.get(), &operands.beta, addend, result_.get(), operands.result, result_.get(),
                     /*algo=*/nullptr, /*workspace=*/nullptr, 0, stream.get()),
      "multiply matrices");
}

}  // namespace trainer::cuda

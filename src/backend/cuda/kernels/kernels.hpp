// Everything in a step but the convolutions. Each function queues kernels and returns.
//
// No kernel uses atomics or assumes that a warp runs in step, and sums are taken in a fixed order, so results
// repeat to the bit on the same kind of GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "backend/cuda/tensor.hpp"

namespace trainer::cuda::kernels {

struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
};

/// Where a result goes in the gradient buffer.
struct GradientSink {
  float* values = nullptr;
  bool accumulate = false;
};

/// Resizes, flips and normalises `count` images and copies out their labels. The rest of `output` becomes 0.
void transform_input(Queue queue, const std::uint8_t* pixels, const Sample* samples, int count,
                     const Tensor& output, int* labels);

/// A ConvLayer after its convolution.
struct BatchNorm {
  static constexpr int coefficients_per_channel = 6;

  Tensor sums;  ///< The convolution's output. Backward replaces it with its gradient
  const float* scale = nullptr;
  const float* shift = nullptr;
  bool relu = false;
  /// A bit for each element that the ReLU passed, which is a sixteenth of reading the output again.
  /// Null without a ReLU, and in evaluation.
  std::uint8_t* passed = nullptr;
  float* coefficients = nullptr;  ///< Kept from forward to backward
  float* partial_sums = nullptr;  ///< Scratch of partial_sum_count() floats
  NormGroup* group = nullptr;     ///< Null where the statistics are this rank's alone
  double* group_sums = nullptr;   ///< Scratch for two sums of each channel; null without a group
};

std::size_t partial_sum_count(Queue queue, const Tensor& sums);
/// One of these two comes before normalize().
void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance);
void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance);
/// Here and below the residual may be null.
void normalize(Queue queue, const BatchNorm& norm, const void* residual, void* output);
void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient,
                        void* residual_gradient, GradientSink scale, GradientSink shift);

/// `winners` has a byte for each output element, or is null in evaluation.
void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint8_t* winners);
void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint8_t* winners,
                       const Tensor& input_gradient);
void average_pool(Queue queue, const Tensor& input, void* features);
void average_pool_backward(Queue queue, const void* features_gradient, const Tensor& input_gradient);

struct ImageScore {
  float loss;
  int better_classes;  ///< How many beat the label
};

struct CrossEntropy {
  Tensor sums;  ///< The classifier's output with its classes padded. Training replaces it with its gradient
  int classes = 0;
  int images = 0;  ///< That count
  float smoothing = 0;
  const float* bias = nullptr;
  const int* labels = nullptr;
  const float* loss_scale = nullptr;  ///< Null in evaluation
  float* logits = nullptr;
  ImageScore* scores = nullptr;  ///< Scratch, one for each image
};

/// Adds to `total`, or without `adds` replaces it.
void cross_entropy(Queue queue, const CrossEntropy& loss, Score* total, bool adds);
void bias_gradient(Queue queue, const Tensor& logits_gradient, int classes, GradientSink bias);

/// The part of a Tensor that is not padding, as a dense fp32 matrix.
struct Extent {
  int rows = 0;
  int channels = 0;
};

/// Rounds to the tensor's precision and pads with zeros.
void pack(Queue queue, const float* values, Extent extent, const Tensor& packed);
void unpack(Queue queue, const Tensor& packed, Extent extent, GradientSink sink);

/// Without loss scaling it stays {1, 0, 0} and never overflows.
struct ScaleState {
  LossScale loss{1, 0, 0};
  int overflowed = 0;
};

/// Indices of pieces.
struct PieceRange {
  unsigned first = 0;
  unsigned end = 0;
};

/// A block's work in an update: a part of one parameter. The last takes in the gap that follows the
/// parameter.
struct Piece {
  static constexpr std::size_t most_elements = 4096;
  enum class Kind { matrix, vector, statistic };

  unsigned first = 0;  ///< Elements of the flat buffers
  unsigned end = 0;
  Kind kind = Kind::matrix;
  PieceRange parameter;
};

/// Scratch for a piece of a matrix.
struct LarsSums {
  float weight_squares;
  float gradient_squares;
  float trust;  ///< Of the whole matrix, in its first piece only
};

struct FlatBuffers {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
  const Piece* pieces = nullptr;
  LarsSums* lars = nullptr;  ///< One for each piece
  ScaleState* state = nullptr;
};

void detect_overflow(Queue queue, const FlatBuffers& flat, Range range);
/// `pieces` are those of whole parameters. Does nothing after an overflow.
void sgd_step(Queue queue, const FlatBuffers& flat, PieceRange pieces, const Sgd& sgd);
/// Halves the scale after an overflow, and doubles it after many steps without one.
void adjust_loss_scale(Queue queue, ScaleState* state);
/// `count` is a multiple of Parameter::alignment.
void multiply(Queue queue, float* values, std::size_t count, float factor);

/// Launches an empty kernel, to learn whether the GPU can run this build.
void probe(Queue queue);

}  // namespace trainer::cuda::kernels

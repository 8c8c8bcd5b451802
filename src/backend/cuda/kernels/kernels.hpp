// These functions do everything in a step but the convolutions. Each queues kernels and returns.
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

/// Says where in the gradient buffer a result goes, and whether it is added to what is there.
struct GradientSink {
  float* values = nullptr;
  bool accumulate = false;
};

/// Resizes, flips and normalises `count` images and copies out their targets. The rest of `output` becomes 0.
void transform_input(Queue queue, const std::uint8_t* pixels, const Sample* samples, int count,
                     const Tensor& output, Target* targets);

/// The operands of the part of a ConvLayer that follows its convolution.
struct BatchNorm {
  static constexpr int coefficients_per_channel = 6;

  /// Backward replaces the convolution's output with its gradient.
  Tensor conv_output;
  const float* scale = nullptr;
  const float* shift = nullptr;
  bool relu = false;
  /// The mask has a bit for each element that the ReLU passed. Reading it costs a sixteenth of reading the
  /// output again. It is null without a ReLU, and in evaluation.
  std::uint8_t* relu_mask = nullptr;
  float* coefficients = nullptr;  ///< Values for each channel, kept from forward to backward
  float* partial_sums = nullptr;  ///< Scratch of partial_sum_count() floats
  NormGroup* group = nullptr;     ///< The group; null if the statistics are this rank's alone
  double* group_sums = nullptr;   ///< Scratch for two sums of each channel; null without a group
};

std::size_t partial_sum_count(Queue queue, const Tensor& conv_output);
/// Call this or use_running_statistics() before normalize().
void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance);
void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance);
/// `residual` is null if the layer has none.
void normalize(Queue queue, const BatchNorm& norm, const void* residual, void* output);
/// `residual_gradient` is null if the layer has no residual.
void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient,
                        void* residual_gradient, GradientSink scale, GradientSink shift);

/// `argmax` has a byte for each output element, or is null in evaluation.
void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint8_t* argmax);
void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint8_t* argmax,
                       const Tensor& input_gradient);
void average_pool(Queue queue, const Tensor& input, void* features);
void average_pool_backward(Queue queue, const void* features_gradient, const Tensor& input_gradient);

struct ImageScore {
  float loss;
  int better_classes;  ///< The number of classes that beat the label
};

struct CrossEntropy {
  Tensor conv_output;  ///< The classifier's output, padded; training replaces it with its gradient
  int classes = 0;
  int images = 0;  ///< The images that count, which are the first in the tensor
  float smoothing = 0;
  const float* bias = nullptr;
  const Target* targets = nullptr;
  const float* loss_scale = nullptr;  ///< The loss scale; null in evaluation
  float* logits = nullptr;
  ImageScore* scores = nullptr;  ///< Scratch, one for each image
};

/// Adds the batch's score to `total` if `adds` is set, and otherwise replaces `total` with it.
void cross_entropy(Queue queue, const CrossEntropy& loss, Score* total, bool adds);
void bias_gradient(Queue queue, const Tensor& logits_gradient, int classes, GradientSink bias);

/// The part of a Tensor that is not padding, as a dense fp32 matrix.
struct UnpaddedSize {
  int rows = 0;
  int channels = 0;
};

/// Copies `values` into the tensor, rounded to its precision and padded with zeros.
void pack_tensor(Queue queue, const float* values, UnpaddedSize unpadded, const Tensor& packed);
/// Copies the tensor without its padding into `sink`, as fp32.
void unpack_tensor(Queue queue, const Tensor& packed, UnpaddedSize unpadded, GradientSink sink);

/// Without loss scaling the state keeps these initial values.
struct LossScaleState {
  LossScale loss{1, 0, 0};
  int overflowed = 0;
};

/// A half-open range of chunks' indices.
struct ChunkRange {
  unsigned first = 0;
  unsigned end = 0;
};

/// A chunk is the part of one parameter that one thread block updates. A parameter's last chunk includes the
/// gap that follows the parameter.
struct ParameterChunk {
  static constexpr std::size_t max_elements = 4096;
  enum class Kind { matrix, vector, statistic };

  unsigned first = 0;  ///< The index of its first element in the flat buffers
  unsigned end = 0;
  Kind kind = Kind::matrix;
  ChunkRange parameter;  ///< All the chunks of its parameter
};

/// LARS's scratch values for one chunk of a matrix.
struct LarsSums {
  float weight_squares;
  float gradient_squares;
  float trust;  ///< The whole matrix's trust ratio, set in its first chunk only
};

struct FlatBuffers {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
  const ParameterChunk* chunks = nullptr;
  LarsSums* lars = nullptr;  ///< Scratch, one for each chunk
  LossScaleState* state = nullptr;
};

void detect_overflow(Queue queue, const FlatBuffers& flat, Range range);
/// `chunks` must cover whole parameters. After an overflow the step changes nothing.
void sgd_step(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const Sgd& sgd);
/// Halves the scale after an overflow, and doubles it after many steps without one.
void adjust_loss_scale(Queue queue, LossScaleState* state);
/// `count` is a multiple of Parameter::alignment.
void multiply(Queue queue, float* values, std::size_t count, float factor);

/// Launches an empty kernel, to learn whether the GPU can run this build.
void probe(Queue queue);

}  // namespace trainer::cuda::kernels

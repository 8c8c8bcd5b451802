// These functions do everything in a step but the convolutions. Each queues kernels and returns.
//
// No kernel assumes that a warp runs in step, or waits for another block. Atomics only count blocks, and sums
// are taken in a fixed order, so results repeat to the bit on the same kind of GPU.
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

/// Makes the input of a batch in the device's memory, and copies out its targets. The rest of `output`
/// becomes 0.
void transform_input(Queue queue, const Batch& batch, const Tensor& output, Target* targets);

/// The memory for a sum over all rows of a tensor, by channel.
struct SumScratch {
  float* partial_sums = nullptr;  ///< Scratch of partial_sum_count() floats
  /// These arrival_count() counters must start at zero, and each kernel leaves them so.
  unsigned* arrivals = nullptr;
};

/// `norms` is 2 if a shortcut's batch norm is folded into this one, and otherwise 1.
std::size_t partial_sum_count(Queue queue, const Tensor& conv_output, int norms);
std::size_t arrival_count(int channels);
std::size_t relu_mask_bytes(const Tensor& output);

/// The operands of the part of a ConvLayer that follows its convolution.
struct BatchNorm {
  static constexpr int coefficients_per_channel = 6;

  /// Backward replaces the convolution's output with its gradient.
  Tensor conv_output;
  const float* scale = nullptr;
  const float* shift = nullptr;
  bool relu = false;
  /// The mask has a bit for each element that the ReLU passed. It is null in evaluation, and without a
  /// residual, where backward gets the bits from the convolution's output.
  std::uint8_t* relu_mask = nullptr;
  float* coefficients = nullptr;  ///< Values for each channel, kept from forward to backward
  GradientSink scale_gradient, shift_gradient;
  SumScratch scratch;
  NormGroup* group = nullptr;    ///< The group; null if the statistics are this rank's alone
  double* group_sums = nullptr;  ///< Scratch for two sums of each channel; null without a group
};

/// Call this or use_running_statistics() before any function that normalises.
void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance);
void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance);

/// The tensor that a layer adds before its ReLU. Both members are null if it adds none.
struct Residual {
  const void* values = nullptr;
  /// If this is set, `values` is a shortcut's convolution output, and these are its BatchNorm's coefficients.
  float* coefficients = nullptr;
};

void normalize(Queue queue, const BatchNorm& norm, Residual residual, void* output);
/// Writes only each image's average of what normalize() would write.
void normalize_and_average(Queue queue, const BatchNorm& norm, Residual residual, void* features);
void average_pool(Queue queue, const Tensor& input, void* features);

/// One term of an activation's gradient, in the form in which it is stored.
struct GradientTerm {
  const void* values = nullptr;  ///< It is null if there is no such term.
  /// If this is above 1, `values` is the gradient of an average over this many pixels.
  int pixels = 1;
  const std::uint8_t* relu_mask = nullptr;  ///< If this is set, the term is zero where its bits are.
};

/// An activation's gradient is the sum of these terms.
struct ActivationGradient {
  GradientTerm direct;
  GradientTerm skip;  ///< The term that comes through a later layer's residual, unless `direct` includes it
};

/// Writes the gradient out as a tensor.
void expand_gradient(Queue queue, const ActivationGradient& gradient, const Tensor& expanded);

/// The layer must have no residual.
void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient);
/// The layer must have a residual. `residual_gradient` may be null if the gradient has no skip term.
void normalize_residual_backward(Queue queue, const BatchNorm& norm, const ActivationGradient& gradient,
                                 void* residual_gradient);
/// Goes back through a layer's batch norm and that of its shortcut at once. Neither may have a group.
void normalize_projection_backward(Queue queue, const BatchNorm& norm, const BatchNorm& shortcut,
                                   GradientTerm gradient);

/// What a max pool keeps for backward. Both members are null in evaluation.
struct PoolWinners {
  std::uint32_t* taps = nullptr;  ///< Four bits for each output element, which say where its maximum was
  void* conv_outputs = nullptr;   ///< The convolution's output at each maximum; null without a batch norm
};

void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint32_t* taps);
void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint32_t* taps,
                       const Tensor& input_gradient);
/// Writes only the max pool of what normalize() would write. The layer must have no residual.
void normalize_and_pool(Queue queue, const BatchNorm& norm, const Tensor& output, PoolWinners winners);
void normalize_and_pool_backward(Queue queue, const BatchNorm& norm, const Tensor& output_gradient,
                                 PoolWinners winners);

/// These are the passes of an AveragePoolLayer. With `adds`, backward adds to the input's gradient.
void average_windows(Queue queue, const Tensor& input, const Tensor& output);
void average_windows_backward(Queue queue, const Tensor& output_gradient, const Tensor& input_gradient,
                              bool adds);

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
/// Copies the tensor without its padding into `values`, as fp32.
void unpack_tensor(Queue queue, const Tensor& packed, UnpaddedSize unpadded, float* values);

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

/// A filter or the classifier as cuDNN sees it: rounded to the plan's precision, with padded rows.
struct PackedMatrix {
  void* weights = nullptr;
  const void* gradient = nullptr;
  Range range;  ///< Its place in the flat buffers
  unsigned channels = 0;
  unsigned padded_channels = 0;
};

/// Where Muon keeps a filter's matrices, which are dense and rounded to the plan's precision.
struct MuonFilter {
  void* momentum = nullptr;  ///< It is null if another rank computes the direction.
  const void* direction = nullptr;
  float direction_scale = 0;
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
  PackedMatrix packed;   ///< It is set only for a matrix.
  MuonFilter muon;       ///< It is set only for a filter that Muon updates.
  bool is_in_head = false;
};

/// The scratch values of LARS, clipping and Muon for one chunk.
struct ChunkNorms {
  float weight_squares;
  float gradient_squares;  ///< Muon replaces them by its momentum's.
  float trust;             ///< The whole matrix's trust ratio, set in its first chunk only
  float clip_factor;       ///< The step's factor, set in the flat buffer's first chunk only
};

/// The matrices whose gradients cuDNN has written, and which the gradient buffer does not have yet.
struct PackedGradients {
  ChunkRange chunks;
  bool accumulate = false;  ///< Whether they add to the gradient buffer's values
};

struct FlatBuffers {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
  float* second_moment = nullptr;
  float* moving_average = nullptr;
  const ParameterChunk* chunks = nullptr;
  ChunkNorms* norms = nullptr;  ///< Scratch, one for each chunk
  LossScaleState* state = nullptr;
  Precision precision = Precision::fp32;  ///< The precision of the packed matrices
  PackedGradients packed_gradients;
};

/// Copies the weights to the packed matrices, and leaves their padding alone.
void pack_weights(Queue queue, const FlatBuffers& flat, ChunkRange chunks);
/// Moves FlatBuffers::packed_gradients into the gradient buffer.
void unpack_gradients(Queue queue, const FlatBuffers& flat);

void detect_overflow(Queue queue, const FlatBuffers& flat, ChunkRange chunks);

// A step calls these in order, on whole parameters, and on all trained ones if it clips or uses Muon. After
// an overflow they change nothing of the training state.

void compute_norms(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule);
/// Moves the momenta of Muon's filters, and stores this rank's in MuonFilter::momentum, normalised.
void update_muon_momenta(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule);
/// Updates the packed matrices too.
void optimizer_step(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule);

/// Dense square matrices, `stride` elements apart.
struct Squares {
  void* data = nullptr;
  Precision precision = Precision::fp32;
  int count = 0;
  int side = 0;
  std::int64_t stride = 0;
};

void add_to_diagonals(Queue queue, const Squares& squares, float value);

/// Halves the scale after an overflow, and doubles it after many steps without one.
void adjust_loss_scale(Queue queue, LossScaleState* state);
/// `count` is a multiple of Parameter::alignment.
void multiply(Queue queue, float* values, std::size_t count, float factor);

/// Launches an empty kernel, to learn whether the GPU can run this build.
void probe(Queue queue);

}  // namespace trainer::cuda::kernels

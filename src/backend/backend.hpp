// The seam between the step loop and a device.
//
// A back end is built for one Plan and owns all memory and layouts; its operations allocate no tensors.
// Operations take effect in the order of the calls but may finish later. Those that return data wait for it.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "model/batch.hpp"
#include "model/network.hpp"
#include "model/precision.hpp"

namespace trainer {

/// The ranks whose batches batch norm treats as one. They all have the same Plan.
class NormGroup {
 public:
  virtual ~NormGroup() = default;

  virtual int size() const = 0;
  /// Sums `values`, which are in the device's memory, over the ranks in place and to the same bits. It takes
  /// effect in order with the device's work.
  virtual void sum(double* values, std::size_t count) = 0;
};

struct Plan {
  Network network;
  int training_batch = 0;    ///< 0 if it never trains
  int evaluation_batch = 0;  ///< 0 if it never evaluates
  Precision precision = Precision::fp32;
  /// A step may take several batches. Without this, Pass::accumulate is never set.
  bool accumulates = false;
  /// In training, this share of the target is spread evenly over all classes. Evaluation ignores it.
  float label_smoothing = 0;
  /// If set, it must outlive the back end. Each ConvLayer then calls sum() once in each direction of a
  /// training pass, with 2 * channels values. The gradients of scale and shift stay this rank's own sums.
  NormGroup* norm_group = nullptr;
};

/// Training normalises with the batch's statistics, evaluation with the running ones.
enum class Mode { training, evaluation };

/// One walk over a batch.
struct Pass {
  Mode mode = Mode::training;
  /// Add to the gradient buffer instead of overwriting it.
  bool accumulate = false;
};

/// The flat fp32 buffers, laid out as Network::parameters says. All start as zeros.
enum class Buffer { weights, gradients, momentum };

/// With g = gradient_scale * gradient and d = g + decay * weight, a learned parameter takes PyTorch's step
///   momentum = this->momentum * momentum + d;  weight -= rate * (nesterov ? d + this->momentum * momentum :
///   momentum)
/// and a running statistic moves by batch_norm_momentum towards g.
///
/// With LARS (You, Gitman and Ginsburg, 2017) the rate goes into d instead, as in that paper: d is multiplied
/// by `rate`, and for a filter or the classifier also by trust_ratio().
struct Sgd {
  float rate = 0;
  float momentum = 0;
  float weight_decay = 0;
  float gradient_scale = 1;  ///< Turns the sum over ranks and batches into their mean
  bool nesterov = false;
  bool decays_vectors = true;  ///< Whether scales, shifts and the bias decay too
  float lars_trust = 0;        ///< 0 without LARS

  float decay_of(Role role) const { return decays_vectors || is_matrix(role) ? weight_decay : 0; }
};

/// LARS's factor for a tensor, from the norms of its weights and of g.
constexpr double trust_ratio(const Sgd& sgd, double weight_norm, double gradient_norm) {
  if (weight_norm == 0 || gradient_norm == 0) return 1;
  return sgd.lars_trust * weight_norm / (gradient_norm + sgd.weight_decay * weight_norm);
}

/// Sums over images. An image is in the top k if fewer than k classes beat its label; ties go to the lower
/// class, and a NaN logit for the label is never in it.
struct Score {
  double loss = 0;
  double top1 = 0;
  double top5 = 0;
  double images = 0;

  Score& operator+=(const Score& other) {
    return *this = {loss + other.loss, top1 + other.top1, top5 + other.top5, images + other.images};
  }
};

/// The state of fp16's dynamic loss scaling, which checkpoints keep. Other precisions leave `scale` at 0.
struct LossScale {
  float scale = 0;
  int good_steps = 0;
  int skipped_steps = 0;
};

enum class Phase { data_wait, forward, backward, communication, optimizer, other };
inline constexpr std::size_t phase_count = 6;
using PhaseSeconds = std::array<double, phase_count>;

struct DeviceInfo {
  std::string backend;  ///< "cpu" or "cuda"
  std::string device;   ///< For the rank table; empty on a CPU
  std::string model;    ///< The GPU's product name; empty on a CPU
  std::string instruction_set;
  std::map<std::string, std::string> libraries;  ///< Name to version
  std::size_t memory_bytes = 0;                  ///< What the plan took
  bool emulated = false;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Has finished with the batch's memory when it returns.
  virtual void forward(const InputLayer& layer, const Batch& batch, Pass pass) = 0;
  /// In training the batch's mean and unbiased variance go to their ranges of the gradient buffer.
  virtual void forward(const ConvLayer& layer, Pass pass) = 0;
  virtual void forward(const MaxPoolLayer& layer, Pass pass) = 0;
  /// Adds the batch to the score.
  virtual void forward(const HeadLayer& layer, Pass pass) = 0;

  /// Gradients are those of the batch's mean loss. They may carry the loss scale, which update() removes.
  virtual void backward(const HeadLayer& layer, Pass pass) = 0;
  virtual void backward(const MaxPoolLayer& layer, Pass pass) = 0;
  virtual void backward(const ConvLayer& layer, Pass pass) = 0;

  /// `range` covers whole layers. A step's ranges cover the buffer once, and then finish_update() follows.
  /// A range may be updated as soon as backward has passed it. Without loss scaling, that and
  /// finish_update() may also wait until just before the next forward pass reaches the range.
  /// With loss scaling nothing changes before then, since one overflow anywhere skips the whole step.
  virtual void update(Range range, const Sgd& sgd) = 0;
  virtual void finish_update(const Sgd& /*sgd*/) {}

  /// The score since the last call. Waits for the last forward pass, but not for work queued after it.
  virtual Score take_score() = 0;

  /// Copy Network::flat_size() floats from and to host memory.
  virtual void write(Buffer buffer, const float* values) = 0;
  virtual void read(Buffer buffer, float* values) = 0;
  virtual LossScale loss_scale() { return {}; }
  virtual void set_loss_scale(const LossScale& /*state*/) {}
  /// A buffer in the device's memory, for reduction in place. After changing the weights, call rescale().
  virtual float* data(Buffer buffer) = 0;
  float* gradients() { return data(Buffer::gradients); }
  /// Multiplies the whole buffer by `factor`, and renews the back end's own copies of it.
  virtual void rescale(Buffer buffer, float factor) = 0;

  /// For checks, as [image][row][column][channel] over the planned batch. Memory is reused, so ask right
  /// after the operation that wrote it.
  virtual std::vector<float> read_activation(const Activation& activation, Mode mode) = 0;
  /// Where a ReLU has made the activation zero, its gradient may already be zero too.
  virtual std::vector<float> read_activation_gradient(const Activation& activation) = 0;
  /// For checks. Copies between the host's memory and the device's, in order with its work, and waits.
  virtual void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

  /// The device's time from here on counts towards `phase`.
  virtual void enter(Phase phase) = 0;
  /// The time in each phase since the last call. Waits for all queued work.
  virtual PhaseSeconds take_phase_seconds() = 0;
  /// For a timeline: notes when the device finishes the work issued so far.
  virtual void mark() = 0;
  /// The times of the marks since the last call, in order. Waits for all queued work.
  virtual std::vector<std::chrono::steady_clock::time_point> take_marks() = 0;

  virtual DeviceInfo info() const = 0;
};

}  // namespace trainer

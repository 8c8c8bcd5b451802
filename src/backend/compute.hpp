#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include "model/batch.hpp"
#include "model/network.hpp"

namespace trainer {

/// Training normalises with the batch's statistics. Evaluation and frozen layers take the running ones.
enum class Mode { training, evaluation };

/// The settings of one walk over a batch.
struct Pass {
  Mode mode = Mode::training;
  /// If this is set, the pass adds to the gradient buffer instead of overwriting it.
  bool accumulate = false;
};

/// Each field is a sum over images. An image is in the top k if fewer than k classes beat its label. Ties go
/// to the lower class, and an image whose label has a NaN logit is never in the top k.
struct Score {
  double loss = 0;
  double top1 = 0;
  double top5 = 0;
  double images = 0;

  Score& operator+=(const Score& other) {
    return *this = {loss + other.loss, top1 + other.top1, top5 + other.top5, images + other.images};
  }
};

/// Runs a network's layers on a device.
class Compute {
 public:
  virtual ~Compute() = default;

  /// The caller may reuse `batch` once this returns.
  virtual void forward(const InputLayer& layer, const Batch& batch, Pass pass) = 0;
  /// In training, the batch's mean and unbiased variance go to their ranges of the gradient buffer.
  virtual void forward(const ConvLayer& layer, Pass pass) = 0;
  virtual void forward(const MaxPoolLayer& layer, Pass pass) = 0;
  virtual void forward(const AveragePoolLayer& layer, Pass pass) = 0;
  /// Adds the batch to the score.
  virtual void forward(const HeadLayer& layer, Pass pass) = 0;
  /// Takes the place of all the calls above for a batch that has its features, and gives the same bits.
  virtual void forward(const HeadLayer& layer, const Batch& batch, Pass pass) = 0;

  /// Gradients are those of the batch's mean loss. They may carry the loss scale, which Parameters::update()
  /// removes.
  virtual void backward(const HeadLayer& layer, Pass pass) = 0;
  virtual void backward(const MaxPoolLayer& layer, Pass pass) = 0;
  virtual void backward(const AveragePoolLayer& layer, Pass pass) = 0;
  virtual void backward(const ConvLayer& layer, Pass pass) = 0;

  /// Returns the score since the last call. It waits for the last forward pass, but not for later work.
  virtual Score take_score() = 0;

  /// Returns an activation as [image][row][column][channel] over the planned batch. Memory is reused, so call
  /// this right after the operation that wrote the activation.
  virtual std::vector<float> read_activation(const Activation& activation, Mode mode) = 0;
  /// Returns the head's pooled input as [image][channel] over the planned batch. Call it right after forward.
  virtual std::vector<float> read_features(const HeadLayer& layer, Mode mode) = 0;
  /// Returns an activation's gradient, on the terms of read_activation(). Where a ReLU has made the
  /// activation zero, its gradient may already be zero too.
  virtual std::vector<float> read_activation_gradient(const Activation& activation) = 0;
  /// Copies between the host's memory and the device's, in order with the device's work, and waits.
  virtual void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
};

}  // namespace trainer

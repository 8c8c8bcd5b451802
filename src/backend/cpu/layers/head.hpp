#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/plan.hpp"

namespace trainer::cpu {

/// Average pooling, the classifier and cross-entropy, all in fp32. The classifier runs as a 1x1 convolution
/// with one pixel per image.
class Head {
 public:
  /// `plan` must outlive this object.
  Head(ThreadTeam& team, const Plan& plan, Mode mode);

  /// Returns each image's share of the `memory` that pool() and classify() fill and backward() overwrites.
  static long floats_per_image(const HeadLayer& layer) {
    return layer.input.shape.channels + 2L * layer.classes();
  }
  static const float* logits(const float* memory) { return memory; }
  float* features(float* memory) const { return memory + 2 * batch_ * layer_.classes(); }

  /// Writes the features.
  void pool(const Source& input, float* memory) const;
  /// Goes on from the features. Images past the last target do not count towards the score.
  Score classify(std::span<const Target> targets, FlatBuffers buffers, float* memory);
  /// `input_gradient` is null if the backbone is frozen.
  void backward(float* memory, FlatBuffers buffers, bool accumulate, const Sink* input_gradient) const;

 private:
  Filter filter(FlatBuffers buffers) const {
    return {buffers.weights + layer_.weight.offset, team_.scratch(Scratch::packed_filters)};
  }
  float* logit_gradient(float* memory) const { return memory + batch_ * layer_.classes(); }

  const ThreadTeam& team_;
  const HeadLayer& layer_;
  long batch_;
  float label_smoothing_;
  TileGrid grid_;  // Its matrix is images by channels.
  std::unique_ptr<Convolution> classifier_;
  std::vector<Score> scores_;
};

}  // namespace trainer::cpu

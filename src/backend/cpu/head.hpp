#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/convolution.hpp"
#include "backend/cpu/flat.hpp"

namespace trainer::cpu {

/// Average pool, classifier and cross-entropy, in fp32. The classifier is a 1x1 convolution of one pixel an
/// image.
class Head {
 public:
  /// `layer` must outlive it.
  Head(Workers& workers, const HeadLayer& layer, long batch, Mode mode, float label_smoothing);

  /// The size of the `memory` that forward() fills and backward() overwrites.
  static long floats_per_image(const HeadLayer& layer) {
    return layer.input.shape.channels + 2L * layer.classes();
  }
  static const float* logits(const float* memory) { return memory; }

  /// Images past the last label count for nothing.
  Score forward(const Source& input, std::span<const int> labels, Flat flat, float* memory);
  void backward(float* memory, Flat flat, bool accumulate, const Sink& input_gradient) const;

 private:
  float* logit_gradient(float* memory) const { return memory + batch_ * layer_.classes(); }
  float* features(float* memory) const { return memory + 2 * batch_ * layer_.classes(); }

  const Workers& workers_;
  const HeadLayer& layer_;
  long batch_;
  float label_smoothing_;
  Grid images_;  // by channels
  std::unique_ptr<Convolution> classifier_;
  std::vector<Score> scores_;
};

}  // namespace trainer::cpu

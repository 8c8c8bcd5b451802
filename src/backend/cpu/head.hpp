#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/batch_norm.hpp"

namespace trainer::cpu {

/// Average pool, classifier and cross-entropy. The classifier is a 1x1 convolution of one pixel an image.
class Head {
 public:
  /// `layer` must outlive it.
  Head(Workers& workers, const HeadLayer& layer, long batch, Mode mode);

  /// `features` is [batch][input channels]. Images past the last label count for nothing.
  Score forward(const float* input, std::span<const int> labels, Flat flat, float* features, float* logits);
  /// Overwrites `features` with their gradient.
  void backward(float* features, Flat flat, bool accumulate, float* input_gradient) const;

 private:
  const Workers& workers_;
  const HeadLayer& layer_;
  long batch_;
  std::unique_ptr<Convolution> classifier_;
  std::vector<float> logit_gradient_;
  std::vector<Score> scores_;
};

}  // namespace trainer::cpu

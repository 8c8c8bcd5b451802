#pragma once

#include <vector>

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

/// The flat buffers, which a layer's Ranges index.
struct Flat {
  float* weights = nullptr;
  float* gradients = nullptr;
};

struct ConvTensors {
  const float* input = nullptr;
  const float* residual = nullptr;  ///< Null without one
  /// The convolution's result, and after backward() its gradient. In evaluation it is `output` itself.
  float* raw = nullptr;
  float* output = nullptr;
};

/// Batch norm, the residual add and ReLU around one convolution, in as few passes over memory as the
/// dependencies allow: forward takes the statistics from tiles still in cache and then makes one pass
/// (in evaluation, none); backward makes two.
class BatchNorm {
 public:
  /// `layer` and `convolution` must outlive it.
  BatchNorm(Workers& workers, const ConvLayer& layer, const Convolution& convolution);

  void forward(const ConvTensors& tensors, Flat flat, Pass pass);

  /// With a residual, `gradient` is left as the residual's gradient. Leaves the rest to the convolution.
  void backward(const ConvTensors& tensors, float* gradient, Flat flat, Pass pass);

  /// For each channel: output = (raw - mean) * gain + shift, and with g the gradient behind the ReLU,
  /// raw's gradient = g * gain + (raw - mean) * slope + intercept.
  struct Coefficients {
    std::vector<float> mean, inverse_deviation, gain, shift, slope, intercept;
  };

 private:
  void set_channel(long channel, double mean, double variance, Flat flat);
  void combine_moments(Flat flat, bool accumulate);
  void combine_gradient_sums(Flat flat, bool accumulate);
  float* partials_of(const Grid& grid, const Tile& tile) const;

  const Workers& workers_;
  const ConvLayer& layer_;
  const Convolution& convolution_;
  Grid produced_;
  Grid streamed_;
  Coefficients coefficients_;
};

}  // namespace trainer::cpu

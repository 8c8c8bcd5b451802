#pragma once

#include <cmath>

#include "model/host_device.hpp"
#include "model/network.hpp"

namespace trainer {

/// AdamW's 1 - beta2 and its epsilon are PyTorch's defaults.
inline constexpr float adam_square_share = 1e-3F;
inline constexpr float adam_epsilon = 1e-8F;

/// The settings of one step of the optimiser, which is PyTorch's unless a paper is named.
///
/// Let g = gradient_scale * gradient. A running statistic moves by batch_norm_momentum towards g. For the
/// learned parameters, g is first multiplied by clip_factor(). With m as Buffer::momentum, SGD then takes
///   d = g + decay * weight
///   m = momentum * m + d
///   weight -= rate * (nesterov ? d + momentum * m : m)
///
/// With LARS (You, Gitman and Ginsburg, 2017) the rate goes into d instead, as in that paper: d is multiplied
/// by `rate`, and for a filter or the classifier also by trust_ratio().
///
/// With v as Buffer::second_moment, and `first` and `second` as the BiasCorrection, AdamW takes
///   m += (1 - momentum) * (g - m)
///   v += adam_square_share * (g * g - v)
///   weight -= rate * (decay * weight + first * m / (second * sqrt(v) + adam_epsilon))
///
/// If the Plan uses Muon, a filter has the same m, but takes this step, in the terms of backend/muon.hpp:
///   weight -= rate * (decay * weight + direction_scale * direction(nesterov ? g + momentum * (m - g) : m))
struct UpdateRule {
  float rate = 0;
  float momentum = 0;
  float weight_decay = 0;
  float gradient_scale = 1;  ///< The factor that turns the sum over ranks and batches into their mean
  bool nesterov = false;
  bool decays_vectors = true;  ///< Whether scales, shifts and the bias decay too
  float lars_trust = 0;        ///< LARS's trust coefficient; 0 turns LARS off
  /// AdamW's count of steps, from 1, with any that loss scaling skipped; 0 turns AdamW off
  long adam_step = 0;
  float max_gradient_norm = 0;  ///< The limit for the norm of g over all learned parameters; 0 sets none
  /// After the step, Buffer::moving_average moves by this share towards the weights and running statistics.
  float average_share = 0;
  float head_rate_factor = 1;  ///< The classifier and its bias take this multiple of `rate`.

  float rate_of(Role role) const { return is_in_head(role) ? rate * head_rate_factor : rate; }
  float decay_of(Role role) const { return decays_vectors || is_matrix(role) ? weight_decay : 0; }
};

/// Returns LARS's factor for a tensor, given the norms of its weights and of its g.
constexpr double trust_ratio(const UpdateRule& rule, double weight_norm, double gradient_norm) {
  if (weight_norm == 0 || gradient_norm == 0) return 1;
  return rule.lars_trust * weight_norm / (gradient_norm + rule.weight_decay * weight_norm);
}

/// Returns the factor of PyTorch's clip_grad_norm_(), given the norm of g before it.
constexpr double clip_factor(const UpdateRule& rule, double gradient_norm) {
  const double factor = rule.max_gradient_norm / (gradient_norm + 1e-6);
  return factor > 1 ? 1 : factor;
}

/// Makes up for AdamW's moments having started at zero.
struct BiasCorrection {
  /// It multiplies instead of calling pow(), whose last bit depends on a rank's mathematics library.
  TRAINER_HOST_DEVICE BiasCorrection(float momentum, long steps) {
    double beta1 = momentum, beta2 = 1.0 - adam_square_share, left1 = 1, left2 = 1;
    for (; steps > 0; steps /= 2, beta1 *= beta1, beta2 *= beta2) {
      if (steps % 2 == 0) continue;
      left1 *= beta1;
      left2 *= beta2;
    }
    first = 1 / static_cast<float>(1 - left1);
    second = 1 / sqrtf(static_cast<float>(1 - left2));
  }

  float first;
  float second;
};

}  // namespace trainer

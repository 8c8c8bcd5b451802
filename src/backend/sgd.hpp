#pragma once

#include "model/network.hpp"

namespace trainer {

/// The settings of one SGD step.
///
/// With g = gradient_scale * gradient and d = g + decay * weight, a learned parameter takes PyTorch's step:
///   buffer = momentum * buffer + d
///   weight -= rate * (nesterov ? d + momentum * buffer : buffer)
/// where `buffer` is Buffer::momentum. A running statistic moves by batch_norm_momentum towards g.
///
/// With LARS (You, Gitman and Ginsburg, 2017) the rate goes into d instead, as in that paper: d is multiplied
/// by `rate`, and for a filter or the classifier also by trust_ratio().
struct Sgd {
  float rate = 0;
  float momentum = 0;
  float weight_decay = 0;
  float gradient_scale = 1;  ///< The factor that turns the sum over ranks and batches into their mean
  bool nesterov = false;
  bool decays_vectors = true;  ///< Whether scales, shifts and the bias decay too
  float lars_trust = 0;        ///< LARS's trust coefficient; 0 turns LARS off

  float decay_of(Role role) const { return decays_vectors || is_matrix(role) ? weight_decay : 0; }
};

/// Returns LARS's factor for a tensor, given the norms of its weights and of its scaled gradient.
constexpr double trust_ratio(const Sgd& sgd, double weight_norm, double gradient_norm) {
  if (weight_norm == 0 || gradient_norm == 0) return 1;
  return sgd.lars_trust * weight_norm / (gradient_norm + sgd.weight_decay * weight_norm);
}

}  // namespace trainer

#pragma once

#include "model/host_device.hpp"

namespace trainer {

/// The distribution over classes that the network should predict for one image, before label smoothing.
/// The losses read it only through its member functions, so another kind of distribution changes only them.
struct Target {
  int label = 0;  ///< The class that accuracy counts as correct
  /// In a mix of two images, the class of the lesser one has this share.
  int other_label = 0;
  float other_share = 0;

  /// Returns the probability that the target gives to class `cls`.
  TRAINER_HOST_DEVICE float weight_of(int cls) const {
    return (cls == label ? 1 - other_share : 0) + (cls == other_label ? other_share : 0);
  }

  /// Returns the mean of `logit_of(cls)` under the target. Classes without weight are not asked for.
  template <typename LogitOf>
  TRAINER_HOST_DEVICE auto mean_of(LogitOf logit_of) const {
    const auto own = logit_of(label);
    return other_share == 0 ? own : own + other_share * (logit_of(other_label) - own);
  }

  /// Tells whether every class that the target names is one of the first `classes`.
  bool is_within(int classes) const {
    return label >= 0 && label < classes && other_label >= 0 && other_label < classes;
  }
};

}  // namespace trainer

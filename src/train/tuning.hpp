#pragma once

#include <string>

namespace trainer {

/// How gradients are cut up and summed: the values of two flags, which --autotune can choose.
struct Tuning {
  double fusion_threshold_mb = 0;
  std::string allreduce_algorithm;
  int ranks = 0;  ///< That it was chosen for; 0 if it was not
};

}  // namespace trainer

// This suite checks any back end, one operation at a time, against a naive reference in double precision.
//
// The reference is fed the back end's own inputs, read back from it, so a ReLU that flips or a value that
// rounds to 16 bits in one layer does not count against the next.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace trainer::conformance {

using BackendFactory = std::function<std::unique_ptr<Backend>(const Plan&)>;

enum class WeightPattern {
  random,
  large_mean,       ///< A first layer whose output is far from zero, which ruins a careless variance
  tied_logits,      ///< Classes that tie, and in the last evaluation a NaN logit
  zero_scales,      ///< Zero scales in the layers with a residual, so some filters have no gradient
  zero_classifier,  ///< A classifier that has a gradient but a norm of zero
};

struct Case {
  std::string name;  ///< A name of letters, digits and underscores
  Plan plan;         ///< The plan, whose precision check() sets
  WeightPattern weights = WeightPattern::random;
  UpdateRule rule{0.3F, 0.9F, 0.05F, 0.25F};
  bool has_norm_group = false;  ///< Whether batch norm shares its statistics with a second rank
  bool averages_buffers =
      false;  ///< Whether the buffers are also changed in place, as when ranks average them
  bool erases_and_mixes = false;
};

/// Returns the cases whose convolutions all have a multiple of `channel_multiple` output channels.
std::vector<Case> cases(int channel_multiple = 1);

struct Outcome {
  int comparisons = 0;
  double worst = 0;                   ///< The largest error, as a share of its tolerance
  std::vector<std::string> failures;  ///< A line for each failure, in the order they happened

  bool passed() const { return failures.empty(); }
};

/// Checks evaluation, training and updates, each more than once. The back end's exceptions pass through.
Outcome check(const Case& test_case, Precision precision, const BackendFactory& make_backend);

/// Checks every case of cases(channel_multiple), and adds up the outcomes.
Outcome check_all(Precision precision, const BackendFactory& make_backend, int channel_multiple = 1);

}  // namespace trainer::conformance

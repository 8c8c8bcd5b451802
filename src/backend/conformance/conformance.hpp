// Checks any back end, one operation at a time, against a naive reference in double precision.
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

enum class Weights {
  random,
  large_mean,       ///< The first convolution's output lies far from zero, which ruins a careless variance
  tied_logits,      ///< Classes tie, and in the end one is NaN
  zero_scales,      ///< Of the layers with a residual, so some filters have no gradient
  zero_classifier,  ///< It has a gradient but no norm
};

struct Case {
  std::string name;  ///< Letters, digits and underscores
  Plan plan;         ///< check() sets the precision
  Weights weights = Weights::random;
  Sgd sgd{0.3F, 0.9F, 0.05F, 0.25F};
  bool grouped = false;   ///< Batch norm shares its statistics with a second rank
  bool averages = false;  ///< In the end the buffers are changed in place, as when ranks average them
};

/// The cases whose convolutions all have a multiple of `channel_multiple` output channels.
std::vector<Case> cases(int channel_multiple = 1);

struct Outcome {
  int comparisons = 0;
  double worst = 0;                   ///< The largest error, as a share of its tolerance
  std::vector<std::string> failures;  ///< A line each, in the order they happened

  bool passed() const { return failures.empty(); }
};

/// Evaluates, trains, updates and does it all again. What the back end throws passes through.
Outcome check(const Case& test_case, Precision precision, const BackendFactory& make_backend);

/// Every case of cases(channel_multiple).
Outcome check_all(Precision precision, const BackendFactory& make_backend, int channel_multiple = 1);

}  // namespace trainer::conformance

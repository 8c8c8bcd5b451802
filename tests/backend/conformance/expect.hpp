#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "backend/conformance/conformance.hpp"

namespace trainer::conformance {

/// Shows the first failures only, since the later ones tend to repeat them.
inline ::testing::AssertionResult conforms(const Outcome& outcome) {
  if (outcome.comparisons == 0) return ::testing::AssertionFailure() << "nothing was compared";
  if (outcome.passed()) return ::testing::AssertionSuccess();
  ::testing::AssertionResult result = ::testing::AssertionFailure();
  result << outcome.failures.size() << " of " << outcome.comparisons << " comparisons failed";
  for (std::size_t i = 0; i < std::min<std::size_t>(outcome.failures.size(), 6); ++i) {
    result << "\n  " << outcome.failures[i];
  }
  return result;
}

}  // namespace trainer::conformance

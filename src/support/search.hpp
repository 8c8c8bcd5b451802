#pragma once

namespace trainer {

/// Finds by bisection the largest positive number below `too_large` that `fits`, or returns 0 if there is
/// none. If a number fits, every smaller one must fit too.
template <typename Predicate>
int largest_that_fits(int too_large, const Predicate& fits) {
  int largest = 0;
  while (too_large - largest > 1) {
    const int middle = largest + (too_large - largest) / 2;
    (fits(middle) ? largest : too_large) = middle;
  }
  return largest;
}

}  // namespace trainer

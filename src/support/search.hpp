#pragma once

namespace trainer {

/// The largest number below `too_large` that `fits`, or 0 if none from 1 does. Whatever is smaller than a
/// number that fits must fit too.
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

#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace trainer {

/// SplitMix64 keyed by a list of integers, so that any draw can be made without making those before it.
/// The standard library's distributions differ between implementations; these do not.
class Random {
 public:
  Random(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) state_ = bits() ^ key;
  }

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  /// In [0, bound). The bias is at most bound / 2^64.
  std::uint64_t below(std::uint64_t bound) { return bits() % bound; }

  /// In [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  /// Mean 0, variance 1.
  double normal() {
    constexpr double two_pi = 6.283185307179586;
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(two_pi * uniform());
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace trainer

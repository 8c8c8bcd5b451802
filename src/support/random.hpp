#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace trainer {

/// A SplitMix64 generator seeded by a list of integers, so that any stream can be created independently of
/// the others. Unlike the standard library's distributions, these are the same in every implementation.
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

  /// Returns a value in [0, bound). The bias is at most bound / 2^64.
  std::uint64_t below(std::uint64_t bound) { return bits() % bound; }

  /// Returns a value in [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  /// Returns a normal variate with mean 0 and variance 1.
  double normal() {
    constexpr double two_pi = 6.283185307179586;
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(two_pi * uniform());
  }

  /// Returns a variate of the beta distribution whose two parameters are both `alpha`.
  double symmetric_beta(double alpha) {
    const double first = log_gamma(alpha);
    return 1 / (1 + std::exp(log_gamma(alpha) - first));
  }

 private:
  /// Returns the logarithm of a gamma variate, since one of a small shape would underflow. Marsaglia and
  /// Tsang's method (2000) draws one of shape + 1, and a power of a uniform variate brings it down.
  double log_gamma(double shape) {
    const double d = shape + 2.0 / 3;
    while (true) {
      const double x = normal();
      const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
      if (v > 0 && std::log(1 - uniform()) < x * x / 2 + d * (1 - v + std::log(v)))
        return std::log(d * v) + std::log(1 - uniform()) / shape;
    }
  }

  std::uint64_t state_ = 0;
};

}  // namespace trainer

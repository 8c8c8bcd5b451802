#pragma once

#include <functional>

#include "comm/exchange.hpp"

namespace trainer::comm {

/// The largest bucket that autotune() tries, for planning memory.
inline constexpr std::size_t largest_tuned_bucket_bytes = std::size_t{64} << 20;

/// Collective. The seconds of a step with these options, the same on every rank.
using TimeStep = std::function<double(const ExchangeOptions&)>;

/// What the user has left open.
struct Freedom {
  bool algorithm = true;
  bool bucket_size = true;
};

/// Times `start`, then the other algorithm, then other bucket sizes with the better of the two. An algorithm
/// that is free must not start as `automatic`.
ExchangeOptions autotune(const Network& network, const ExchangeOptions& start, Freedom freedom,
                         const TimeStep& time);

}  // namespace trainer::comm

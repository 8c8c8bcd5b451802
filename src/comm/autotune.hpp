#pragma once

#include <functional>

#include "comm/exchange.hpp"

namespace trainer::comm {

/// autotune() tries no larger bucket, so memory is planned for this one.
inline constexpr std::size_t largest_tuned_bucket_bytes = std::size_t{64} << 20;

/// Returns the seconds of a step with these options. Every rank must call it, and gets the same result.
using TimeStep = std::function<double(const ExchangeOptions&)>;

/// Says which options the user has left to the search.
struct SearchSpace {
  bool algorithm = true;
  bool bucket_size = true;
};

/// Times `start`, then the other algorithm, then other bucket sizes with the better of the two. An algorithm
/// that is searched must not start as `automatic`.
ExchangeOptions autotune(const Network& network, const ExchangeOptions& start, SearchSpace space,
                         const TimeStep& time);

}  // namespace trainer::comm

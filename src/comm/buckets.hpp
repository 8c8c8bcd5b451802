#pragma once

#include <cstddef>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// Whole layers of the gradient buffer, which are final once backward has passed `first_layer`.
struct Bucket {
  Range range;
  int first_layer = 0;
};

/// Splits the trained part of the gradient buffer in backward order. A bucket closes once it has
/// `threshold_bytes`. Buckets near the end close sooner, because no computation is left to overlap with the
/// last one.
std::vector<Bucket> plan_buckets(const Network& network, std::size_t threshold_bytes);

/// Returns the buckets whose reduction is deferred to overlap with the next forward pass, when the link would
/// be idle. They belong to layers that forward reaches late, and are limited to what it can hide. The first
/// bucket is never deferred, since the link would idle until the second is ready.
Range late_buckets(const Network& network, const std::vector<Bucket>& buckets);

}  // namespace trainer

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

/// Cuts the buffer in backward's order. A bucket closes once it has `threshold_bytes`, or sooner near the
/// end, because nothing is left to hide the last one behind.
std::vector<Bucket> plan_buckets(const Network& network, std::size_t threshold_bytes);

/// The buckets that are sent after the step, to travel during the next forward pass, while a link would
/// otherwise be idle. They are as many as that can hide, and of layers that it reaches late. The first bucket
/// is never one of them, since the link would wait for the second.
Range late_buckets(const Network& network, const std::vector<Bucket>& buckets);

}  // namespace trainer

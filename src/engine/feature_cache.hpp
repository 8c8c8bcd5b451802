// A frozen backbone gives an image the same features in every epoch, unless the image is augmented. They are
// then computed once, and the batches carry them in place of pixels, which changes no bit.
#pragma once

#include <functional>
#include <memory>

#include "engine/run_plan.hpp"

namespace trainer {

/// Collective. Computes the features of a split, and returns a loader of them. Returns null on all ranks if
/// they would change, if they do not fit in `spare_bytes`, if an image is skipped, or as soon as
/// `should_stop` says so on any rank. It takes what it keeps from `spare_bytes`.
std::unique_ptr<Loader> cache_features(Resources& resources, const RunPlan& plan, Compute& compute, Mode mode,
                                       std::size_t& spare_bytes, const std::function<bool()>& should_stop);

}  // namespace trainer

#pragma once

#include <functional>
#include <optional>
#include <span>

#include "train/session.hpp"

namespace trainer {

struct ValidationResult {
  Score score;
  std::size_t skipped_images = 0;
};

/// Receives a batch's images, by their place in the data set, and their logits as [image][class].
using LogitsListener =
    std::function<void(std::span<const std::size_t> images, std::span<const float> logits)>;

/// Collective. Scores each validation image once, on whichever rank its batch falls to. Returns nothing if
/// `should_stop` said so on any rank. `listener` gets each of this rank's batches.
std::optional<ValidationResult> validate(Session& session, const std::function<bool()>& should_stop,
                                         const LogitsListener& listener = {});

/// Returns the loss, top-1, top-5 and number of images.
inline std::tuple<double, double, double, long> means_of(const Score& score) {
  return {score.loss / score.images, score.top1 / score.images, score.top5 / score.images, score.images};
}

}  // namespace trainer

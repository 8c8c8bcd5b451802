#pragma once

#include <functional>
#include <optional>
#include <span>

#include "train/session.hpp"

namespace trainer {

struct ValidationResult {
  Score score;
  std::size_t skipped_images = 0;
  std::optional<double> class_mean;  ///< It is set if it chooses the best epoch, or errors are analysed.
};

/// What the network made of a batch. With flips, each value is the mean of the image's and its mirror
/// image's.
struct BatchOutputs {
  std::vector<float> logits;    ///< [image][class]
  std::vector<float> features;  ///< [image][channel], and empty without --features
};

/// Receives a batch's images, by their place in the data set.
using BatchListener = std::function<void(std::span<const std::size_t> images, const BatchOutputs& outputs)>;

/// Collective. Scores each validation image once, on whichever rank its batch falls to. Returns nothing if
/// `should_stop` said so on any rank. `listener` gets each of this rank's batches.
std::optional<ValidationResult> validate(Session& session, const std::function<bool()>& should_stop,
                                         const BatchListener& listener = {});

/// Returns the loss, top-1, top-5 and number of images.
inline std::tuple<double, double, double, long> means_of(const Score& score) {
  return {score.loss / score.images, score.top1 / score.images, score.top5 / score.images, score.images};
}

}  // namespace trainer

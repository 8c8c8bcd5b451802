#pragma once

#include <functional>
#include <optional>

#include "train/session.hpp"

namespace trainer {

struct ValidationResult {
  Score score;
  std::size_t skipped_images = 0;
};

/// Collective. Scores each validation image once, on whichever rank its batch falls to. Returns nothing if
/// `should_stop` said so on any rank. `after_batch` follows each of this rank's forward passes.
std::optional<ValidationResult> validate(Session& session, const std::function<bool()>& should_stop,
                                         const std::function<void()>& after_batch = {});

Accuracy accuracy_of(const Score& score);

}  // namespace trainer

#pragma once

#include <functional>
#include <optional>

#include "train/session.hpp"

namespace trainer {

struct Evaluation {
  Score score;
  std::size_t skipped_images = 0;
};

/// Collective. Scores each validation image once, on whichever rank its batch falls to.
/// Empty if `should_stop` said so on any rank.
std::optional<Evaluation> evaluate(Session& session, const std::function<bool()>& should_stop);

Accuracy accuracy_of(const Score& score);

}  // namespace trainer

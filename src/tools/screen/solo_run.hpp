#pragma once

#include "comm/job.hpp"
#include "config/config.hpp"
#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// Trains the same steps from the same weights again and again, for --duration, and talks to no other rank.
/// Whatever goes wrong ends up in the result's error.
RankResult train_alone(const Config& config, const Job& job);

}  // namespace trainer::screen

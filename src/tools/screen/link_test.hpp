#pragma once

#include <cstddef>

#include "comm/mailbox.hpp"
#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// Swaps `bytes`, or fewer on a very slow link, with the partner, which calls this too: a few times to check
/// them, and then back to back to time them. Gives up after `seconds`.
LinkResult test_link(Mailbox& mailbox, int round, int partner, std::size_t bytes, double seconds);

}  // namespace trainer::screen

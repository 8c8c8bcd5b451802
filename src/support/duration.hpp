#pragma once

#include <optional>
#include <string_view>

namespace trainer {

/// Returns the seconds in any form of sbatch --time (M, M:S, H:M:S, D-H, D-H:M, D-H:M:S) or in a number with
/// a unit (90s, 5m, 1.5h). The result is empty for any other text.
std::optional<double> parse_time(std::string_view text);

}  // namespace trainer

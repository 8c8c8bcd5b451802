#pragma once

#include <string>

#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// Returns the table of nodes, the notes and the verdicts. Of a large job's sound nodes it lists only the
/// slowest.
std::string format_screen(const ScreenResult& result);

}  // namespace trainer::screen

#pragma once

#include <string>

#include "telemetry/screen_summary.hpp"

namespace trainer::screen {

/// Returns the table of nodes, the notes and the verdicts. Of a large job's sound nodes it lists only the
/// slowest.
std::string format_screen(const ScreenSummary& summary);

}  // namespace trainer::screen

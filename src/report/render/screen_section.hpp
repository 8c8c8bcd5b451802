#pragma once

#include <string>

#include "report/records/run.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

/// Shows one measured screen: a bar for each of a few nodes, or a dot for each of thousands with the bad ones
/// named. `suffix` goes into the figures' names.
Document screen_section(const Run& run, const std::string& suffix);

}  // namespace trainer::report

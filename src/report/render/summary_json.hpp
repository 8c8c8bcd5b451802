#pragma once

#include <string>

#include "report/analysis/analysis.hpp"

namespace trainer::report {

/// Returns every point, finding and verdict for scripts, as docs/report.md describes.
std::string to_summary_json(const Analysis& analysis);

}  // namespace trainer::report

#pragma once

#include <span>
#include <string>

#include "report/analysis/curve.hpp"

namespace trainer::report {

/// Returns a row for each point, then one for each run that is on no curve. It holds no projections.
std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs);

}  // namespace trainer::report

#pragma once

#include <span>
#include <string>

#include "report/curve.hpp"

namespace trainer::report {

/// A row for each point, then one for each run that is on no curve. Holds no projection.
std::string to_csv(std::span<const Curve> curves, std::span<const Run> runs);

}  // namespace trainer::report

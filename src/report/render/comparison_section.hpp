#pragma once

#include <string>
#include <vector>

#include "report/analysis/comparison.hpp"
#include "report/analysis/history.hpp"
#include "report/render/document.hpp"

namespace trainer::report {

/// Plots all lines together and their ratios, and tabulates both.
Document comparison_section(const Comparison& comparison, const std::string& suffix);

/// Tabulates every point, and plots the first few that have several runs.
Document history_section(const std::vector<History>& histories);

}  // namespace trainer::report

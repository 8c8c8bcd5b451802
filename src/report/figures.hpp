#pragma once

#include <span>
#include <string>

#include "report/curve.hpp"
#include "report/document.hpp"
#include "report/plan.hpp"

// `suffix` goes into the files' names, to tell one curve's from another's.

namespace trainer::report {

Figures throughput_figure(const Curve& curve, const std::string& suffix);
/// Stands in for the throughput plot when no run was measured.
Figures empty_throughput_figure();
/// Speed-up and efficiency. None for a curve of one size.
Figures scaling_figures(const Curve& curve, const std::string& suffix);
/// None if the records have no phases.
Figures phases_figure(const Curve& curve, const std::string& suffix);
Figures plan_figure(const Plan& plan, const std::string& suffix);
/// Loss and accuracy of up to `colour_count` runs of the same work, which the legend numbers from 1.
Figures training_figures(std::span<const Run* const> runs, const std::string& suffix);

/// Whether a file of this name could be one of the above.
bool is_figure_name(const std::string& file);

}  // namespace trainer::report

#pragma once

#include <span>
#include <string>

#include "report/analysis/curve.hpp"
#include "report/analysis/job_sizing.hpp"
#include "report/render/document.hpp"

// `suffix` goes into the files' names, to tell one curve's from another's.

namespace trainer::report {

Figures throughput_figure(const Curve& curve, const std::string& suffix);
/// Stands in for the throughput plot when no run was measured.
Figures empty_throughput_figure();
/// Plots speed-up and efficiency. Returns no figures for a curve of one size.
Figures scaling_figures(const Curve& curve, const std::string& suffix);
/// Returns no figure if the records have no phases.
Figures phases_figure(const Curve& curve, const std::string& suffix);
Figures sizing_figure(const JobSizing& sizing, const std::string& suffix);
/// Plots the loss and accuracy of up to `colour_count` runs of the same workload, which the legend numbers
/// from 1.
Figures training_figures(std::span<const Run* const> runs, const std::string& suffix);

/// Returns whether one of these functions could have named this file.
bool is_figure_name(const std::string& file);

}  // namespace trainer::report

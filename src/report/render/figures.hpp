#pragma once

#include <string>

#include "report/analysis/curve.hpp"
#include "report/analysis/job_sizing.hpp"
#include "report/render/chart.hpp"
#include "report/render/document.hpp"

// `suffix` goes into the files' names, to tell one curve's from another's.

namespace trainer::report {

/// Further curves, screens and histories get their tables only: nobody reads more plots, and each costs two
/// files.
constexpr std::size_t max_plotted = 12;

/// Returns no suffix for the first of a kind, and then "-2" and so on.
std::string file_suffix(std::size_t index);
Figure make_figure(std::string_view stem, const std::string& suffix, const Drawing& drawing);

/// Returns `baseline`, and then the fastest point of each larger size.
std::vector<const Point*> points_from(const Curve& curve, const Point& baseline);

Figures throughput_figure(const Curve& curve, const std::string& suffix);
/// Stands in for the throughput plot when no run was measured.
Figures empty_throughput_figure();
/// Plots speed-up and efficiency. Returns no figures for a curve of one size.
Figures scaling_figures(const Curve& curve, const std::string& suffix);
/// Returns no figure if the records have no phases.
Figures phases_figure(const Curve& curve, const std::string& suffix);
/// Returns no figure unless two points have comparable energies.
Figures energy_figure(const Curve& curve, const std::string& suffix);
Figures sizing_figure(const JobSizing& sizing, const std::string& suffix);

}  // namespace trainer::report

#include "report/render/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/analysis/number_format.hpp"
#include "report/render/document.hpp"
#include "report/render/figures.hpp"
#include "report/render/tables.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

/// Calls for proposals ask for the speed-up against the smallest feasible size.
Table speedup_table(const Curve& curve, const std::vector<const Point*>& points) {
  const Point& baseline = curve.main_baseline();
  Table table{.columns = {{"Nodes"},
                          {curve.key.workload.on_gpus() ? "GPUs" : "Cores"},
                          {"Batch"},
                          {"Images/s"},
                          {"Speed-up"},
                          {"Efficiency"},
                          {"J/image"}}};
  for (const Point* point : points) {
    table.rows.push_back({{format_count(point->layout.nodes, ""), format_count(point->compute_units, ""),
                           format_count(point->global_batch, ""), format_number(point->median),
                           format_number(point->speedup_over(baseline)),
                           format_percent(point->efficiency_against(baseline), 1),
                           point->energy ? format_number(*point->energy->joules_per_image) : ""}});
  }
  return without_empty_columns(std::move(table));
}

/// Drops every other point, but never the first or the last, until the rest fit on the page.
std::vector<const Point*> thinned(std::vector<const Point*> points) {
  constexpr std::size_t most_rows = 12;
  while (points.size() > most_rows) {
    std::vector<const Point*> kept;
    for (std::size_t i = 0; i + 1 < points.size(); i += 2) kept.push_back(points[i]);
    kept.push_back(points.back());
    points = kept;
  }
  return points;
}

std::string describe_method(const Curve& curve) {
  const std::vector<const Point*> with_energy = points_with_energy(curve);
  std::size_t fewest_runs = curve.main_baseline().runs.size();
  double spread = 0;
  for (const Point* point : points_from(curve, curve.main_baseline())) {
    fewest_runs = std::min(fewest_runs, point->runs.size());
    spread = std::max(spread, point->spread());
  }
  const std::string repeats =
      join({fewest_runs == 1 ? "not all were repeated"
                             : "each is the median of at least " + format_count(fewest_runs, "run"),
            spread > 0 ? "repeats range over up to " + format_percent(spread) : ""},
           ", and ");
  return fmt::format(
      "{}; {}. Speeds are of whole training steps; {}. Speed-up and efficiency are against {}.{}",
      curve.describe_scaling(), describe_workload(curve.key.workload), repeats,
      curve.describe_point(curve.main_baseline()),
      with_energy.empty() ? "" : " Energy covers " + with_energy.front()->energy->covers + ".");
}

}  // namespace

Document proposal_page(const Analysis& analysis) {
  const auto& [curve, sizing, findings] = analysis.curves.at(0);
  Highlights highlights = highlights_of(curve);
  if (sizing) {
    const SizeEstimate& asked = sizing->chosen;
    highlights.insert(highlights.begin(),
                      {format_count(asked.size, sizing->unit),
                       fmt::format("asked for, at {} efficiency ({})", format_percent(asked.efficiency),
                                   asked.projected ? "projected" : "measured")});
  }
  Document page{Heading{1, analysis.request.title.empty() ? "Scaling summary" : analysis.request.title},
                Paragraph{describe_method(curve)}, highlights};
  if (Figures figures = scaling_figures(curve, ""); !figures.empty()) page.emplace_back(std::move(figures));
  page.emplace_back(speedup_table(curve, thinned(points_from(curve, curve.main_baseline()))));
  if (sizing)
    page.emplace_back(Findings{{"For " + sizing->question() + ":", sizing->verdict()},
                               {"Budget:", sizing->describe_budget()}});

  // Whoever passes the page on should know of these, although there is no room for their texts.
  std::vector<std::string> warnings;
  for (const Findings& some : {analysis.leading_findings, findings, analysis.general_findings}) {
    for (const Finding& finding : some) {
      if (finding.tone >= Tone::warning) warnings.push_back(finding.lead.substr(0, finding.lead.size() - 1));
    }
  }
  if (!warnings.empty())
    page.emplace_back(Paragraph{"The full report warns: " + join_distinct(warnings, 12) + "."});
  return page;
}

std::string proposal_latex(const Curve& curve) {
  return to_latex(speedup_table(curve, points_from(curve, curve.main_baseline())), describe_method(curve));
}

}  // namespace trainer::report

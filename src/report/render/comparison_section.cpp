#include "report/render/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/analysis/number_format.hpp"
#include "report/render/figures.hpp"
#include "report/render/tables.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

std::string plural_title(const std::string& size_unit) {
  return size_unit == "GPU" ? "GPUs" : size_unit == "core" ? "Cores" : "Nodes";
}

std::set<long> sizes_of(const Comparison& comparison) {
  std::set<long> sizes;
  for (const ComparedLine& line : comparison.lines) {
    for (const auto& [size, value] : line.values) sizes.insert(size);
  }
  return sizes;
}

Figures comparison_figures(const Comparison& comparison, const std::string& suffix) {
  const std::set<long> sizes = sizes_of(comparison);
  Axis x{.title = plural_title(comparison.size_unit), .logarithmic = *sizes.rbegin() > 8 * *sizes.begin()};
  for (const long size : sizes) x.ticks.push_back({static_cast<double>(size), format_count(size, "")});
  LineChart values{{"Side by side", "The fastest layout at each size", ChartFrame::half_width},
                   x,
                   {.title = comparison.unit, .logarithmic = x.logarithmic}};
  LineChart ratios{
      {"Ratios", "Above 1 is faster", ChartFrame::half_width}, x, {.title = "Ratio", .suffix = "×"}};
  for (std::size_t i = 0; i < std::min(comparison.lines.size(), colour_count); ++i) {
    const ComparedLine& line = comparison.lines[i];
    const std::string name = printable(line.name, 24);
    Series& speeds = values.series.emplace_back(Series{name, static_cast<Colour>(i)});
    for (const auto& [size, value] : line.values)
      speeds.data_points.push_back({static_cast<double>(size), value});
    if (line.ratios.empty()) continue;
    Series& quotients = ratios.series.emplace_back(
        Series{name + " / " + printable(comparison.lines[*line.reference].name, 24), static_cast<Colour>(i)});
    for (const auto& [size, ratio] : line.ratios)
      quotients.data_points.push_back(
          {.x = static_cast<double>(size), .y = ratio, .label = format_number(ratio)});
  }
  Figures figures{make_figure("compare", suffix, draw(values))};
  if (ratios.series.empty()) return figures;
  ratios.series.push_back({"",
                           Colour::grey,
                           Series::Line::dashed,
                           Series::Marker::none,
                           {{x.ticks.front().value, 1}, {x.ticks.back().value, 1}}});
  figures.push_back(make_figure("ratios", suffix, draw(ratios)));
  return figures;
}

Table side_by_side_table(const Comparison& comparison) {
  Table table{.columns = {{plural_title(comparison.size_unit)}}};
  for (const ComparedLine& line : comparison.lines) {
    table.columns.push_back({line.name});
    if (line.reference) table.columns.push_back({"÷ " + comparison.lines[*line.reference].name});
  }
  for (const long size : sizes_of(comparison)) {
    const auto cell = [size](const std::map<long, double>& by_size) {
      return by_size.contains(size) ? format_number(by_size.at(size)) : "";
    };
    std::vector<Table::Cell> cells{format_count(size, "")};
    for (const ComparedLine& line : comparison.lines) {
      cells.emplace_back(cell(line.values));
      if (line.reference) cells.emplace_back(cell(line.ratios));
    }
    table.rows.push_back({cells});
  }
  return table;
}

Figure history_figure(const History& history, const std::string& suffix) {
  constexpr double three_days = 3 * 86'400;
  const std::vector<DatedMeasurement>& runs = history.runs;
  const bool shows_times = runs.back().seconds - runs.front().seconds < three_days;
  Axis x{.title = "Start of the run (UTC)"};
  Series measured{.name = "Runs", .line = Series::Line::none};
  for (const DatedMeasurement& run : runs) {
    const std::string date = date_of(run);
    const std::size_t space = date.find(' ');
    x.ticks.push_back({run.seconds, date.substr(0, space), shows_times ? date.substr(space + 1) : ""});
    measured.data_points.push_back({run.seconds, run.value});
  }
  const std::string layout = describe_layout(history.point.layout);
  LineChart chart{{layout.empty() ? history.point.work.detail : layout, history.point.work.description(),
                   ChartFrame::half_width},
                  x,
                  {.title = history.point.work.unit},
                  {measured}};
  for (std::size_t i = 0; i < history.levels.size(); ++i) {
    const Level& level = history.levels[i];
    const std::string change = i > 0 ? format_change(level.median / history.levels[i - 1].median) : "";
    chart.series.push_back({i == 0 ? "Level" : "",
                            Colour::orange,
                            Series::Line::solid,
                            Series::Marker::none,
                            {{.x = runs[level.first].seconds,
                              .y = level.median,
                              .label = change,
                              .side = DataPoint::Side::below},
                             {runs[level.end - 1].seconds, level.median}}});
  }
  return make_figure("history", suffix, draw(chart));
}

Table history_table(const std::vector<const History*>& histories) {
  Table table{.columns = {{"Layout", Table::left},
                          {"Runs"},
                          {"First run", Table::left},
                          {"Latest run", Table::left},
                          {"Level now, " + histories.front()->point.work.unit},
                          {"Last change"},
                          {"From", Table::left}}};
  for (const History* history : histories) {
    const std::vector<Level>& levels = history->levels;
    const bool has_changed = levels.size() > 1;
    const double ratio = has_changed ? levels.back().median / levels[levels.size() - 2].median : 1;
    table.rows.push_back({{describe_layout(history->point.layout),
                           format_count(history->runs.size(), ""),
                           date_of(history->runs.front()),
                           date_of(history->runs.back()),
                           format_number(levels.back().median),
                           {has_changed ? format_change(ratio) : "", ratio < 1 ? Tone::warning : Tone::good},
                           has_changed ? date_of(history->runs[levels.back().first]) : ""}});
  }
  return without_empty_columns(std::move(table));
}

}  // namespace

Document comparison_section(const Comparison& comparison, const std::string& suffix) {
  Document section{Heading{2, "Comparison, in " + comparison.unit}};
  for (const ComparedLine& line : comparison.lines) {
    BenchmarkKey unnamed = line.work;
    unnamed.key.workload.set.clear();
    section.emplace_back(Paragraph{line.name + ": " + unnamed.description() + "."});
  }
  section.emplace_back(comparison_figures(comparison, suffix));
  if (comparison.lines.size() > colour_count)
    section.emplace_back(Paragraph{fmt::format("Only the first {} are plotted.", colour_count)});
  section.emplace_back(side_by_side_table(comparison));
  return section;
}

Document history_section(const std::vector<History>& histories) {
  Document section{Heading{2, "History"}};
  std::map<BenchmarkKey, std::map<PointKey, const History*>> by_work;
  for (const History& history : histories) by_work[history.point.work][history.point] = &history;
  for (const auto& [work, points] : by_work) {
    std::vector<const History*> rows;
    rows.reserve(points.size());
    for (const auto& [point, history] : points) rows.push_back(history);
    section.emplace_back(Paragraph{work.description() + "."});
    section.emplace_back(history_table(rows));
  }
  Figures figures;
  for (const History& history : histories) {
    if (history.runs.size() > 1 && figures.size() < max_plotted)
      figures.push_back(history_figure(history, file_suffix(figures.size())));
  }
  if (!figures.empty()) section.emplace_back(std::move(figures));
  return section;
}

}  // namespace trainer::report

#include "report/render/figures.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "report/analysis/number_format.hpp"

namespace trainer::report {
namespace {

using Line = Series::Line;
using Marker = Series::Marker;
using Points = std::vector<const Point*>;

template <class Chart>
Figure figure(std::string_view stem, const std::string& suffix, const Chart& chart) {
  return make_figure(stem, suffix, draw(chart));
}

Series reference_line(std::string name, DataPoint from, DataPoint to, Colour colour = Colour::grey) {
  return {std::move(name), colour, Line::dashed, Marker::none, {std::move(from), std::move(to)}};
}

/// Places the ticks by cores or GPUs, and also labels them in nodes where there are several.
Axis size_axis(const Curve& curve, const Points& points) {
  const bool gpus = curve.key.workload.on_gpus();
  const Point* node = curve.node_baseline();
  const bool whole_nodes = !gpus && points.front() == node;
  Axis axis{.title = whole_nodes ? "Nodes of " + format_count(node->units_per_node(), "core")
                     : gpus      ? "GPUs"
                                 : "Cores",
            .logarithmic = points.back()->compute_units > 8 * points.front()->compute_units};
  for (const Point* point : points) {
    const bool add_nodes = !whole_nodes && (point->layout.nodes > 1 || point == node);
    axis.ticks.push_back({static_cast<double>(point->compute_units),
                          format_count(whole_nodes ? point->layout.nodes : point->compute_units, ""),
                          add_nodes ? format_count(point->layout.nodes, "node") : ""});
  }
  return axis;
}

/// Returns the point's median and range, times `factor`.
DataPoint data_point_of(const Point& point, double factor) {
  return {static_cast<double>(point.compute_units), point.median * factor, point.min * factor,
          point.max * factor};
}

DataPoint throughput_data_point(const Curve& curve, const Point& point) {
  constexpr std::size_t max_labels = 12;
  const Points line = curve.fastest_points();
  const Point& largest = *line.back();
  DataPoint data_point = data_point_of(point, 1);
  data_point.side = DataPoint::Side::below;
  const bool ends_in_splits =
      largest.layout.nodes == 1 &&
      std::ranges::count(curve.points, largest.compute_units, &Point::compute_units) > 1;
  if (ends_in_splits && point.compute_units == largest.compute_units) {
    data_point.label = format_number(point.median) + " with " + describe_split(point.layout);
    data_point.side = DataPoint::Side::right;
  } else if (&point == line.front() || &point == &largest || &point == curve.node_baseline() ||
             (point.fastest && line.size() <= max_labels)) {
    data_point.label = format_number(point.median);
  }
  return data_point;
}

Series ideal_line(std::string name, const Point& baseline, const Point& last, double start, Colour colour) {
  return reference_line(
      std::move(name), {static_cast<double>(baseline.compute_units), start},
      {static_cast<double>(last.compute_units), start * last.compute_units / baseline.compute_units}, colour);
}

Figure speedup_figure(const Curve& curve, const std::string& suffix) {
  const Point& baseline = curve.main_baseline();
  const Points points = points_from(curve, baseline);
  Series measured{.name = "Measured"};
  for (const Point* point : points)
    measured.data_points.push_back(data_point_of(*point, 1 / baseline.median));
  measured.data_points.back().side = DataPoint::Side::below;
  measured.data_points.back().label = format_number(measured.data_points.back().y) + "×";
  const Axis x = size_axis(curve, points);
  return figure("speedup", suffix,
                LineChart{{"Speed-up over " + curve.describe_point(baseline), curve.describe_scaling(),
                           ChartFrame::half_width},
                          x,
                          {.title = "Speed-up", .logarithmic = x.logarithmic, .suffix = "×"},
                          {measured, ideal_line("Ideal", baseline, *points.back(), 1, Colour::grey)}});
}

Figure efficiency_figure(const Curve& curve, const std::string& suffix) {
  const Point& baseline = curve.main_baseline();
  const Points points = points_from(curve, baseline);
  Series measured{.name = "Measured"};
  for (const Point* point : points) {
    DataPoint data_point =
        data_point_of(*point, 100 / baseline.median * baseline.compute_units / point->compute_units);
    data_point.label = format_percent(data_point.y / 100);
    if (data_point.y < 100 * efficiency_threshold && data_point.y > 20)
      data_point.side = DataPoint::Side::below;
    measured.data_points.push_back(data_point);
  }
  const double floor = 100 * efficiency_threshold;
  const Series threshold =
      reference_line(format_percent(efficiency_threshold), {measured.data_points.front().x, floor},
                     {measured.data_points.back().x, floor}, Colour::orange);
  return figure("efficiency", suffix,
                LineChart{{"Efficiency against " + curve.describe_point(baseline), curve.describe_scaling(),
                           ChartFrame::half_width},
                          size_axis(curve, points),
                          {.title = "Efficiency", .suffix = "%"},
                          {measured, threshold}});
}

}  // namespace

std::string file_suffix(std::size_t index) { return index == 0 ? "" : "-" + std::to_string(index + 1); }

Figure make_figure(std::string_view stem, const std::string& suffix, const Drawing& drawing) {
  return {std::string(stem) + suffix, drawing.frame.title, to_svg(drawing), to_pdf(drawing)};
}

Points points_from(const Curve& curve, const Point& baseline) {
  Points points = curve.fastest_points();
  std::erase_if(points, [&](const Point* point) { return point->compute_units <= baseline.compute_units; });
  points.insert(points.begin(), &baseline);
  return points;
}

Figures throughput_figure(const Curve& curve, const std::string& suffix) {
  const Points line = curve.fastest_points();
  Series measured{.name = "Measured: median and range"};
  Series others{.name = "Slower layouts", .line = Line::none, .marker = Marker::hollow};
  for (const Point& point : curve.points)
    (point.fastest ? measured : others).data_points.push_back(throughput_data_point(curve, point));
  std::ranges::sort(others.data_points, {}, &DataPoint::y);

  const Workload& workload = curve.key.workload;
  const Axis x = size_axis(curve, line);
  LineChart chart{{"Training throughput on " + describe_hardware(workload),
                   curve.describe_scaling() + "; " + describe_task(workload)},
                  x,
                  {.title = "Images a second", .logarithmic = x.logarithmic},
                  {measured, others}};
  const auto add_ideal = [&](const Point& start, Colour colour) {
    chart.series.push_back(
        ideal_line("Ideal from " + curve.describe_size(start), start, *line.back(), start.median, colour));
  };
  if (line.size() > 1) add_ideal(curve.baseline(), Colour::grey);
  if (&curve.main_baseline() != &curve.baseline()) add_ideal(curve.main_baseline(), Colour::orange);
  return {figure("throughput", suffix, chart)};
}

Figures empty_throughput_figure() {
  const ChartFrame frame{"Training throughput",
                         "Nothing to plot: no run completed on cores or GPUs of its own."};
  return {figure("throughput", "", frame)};
}

Figures scaling_figures(const Curve& curve, const std::string& suffix) {
  if (curve.fastest_points().size() < 2) return {};
  return {speedup_figure(curve, suffix), efficiency_figure(curve, suffix)};
}

Figures phases_figure(const Curve& curve, const std::string& suffix) {
  // Strong scaling shrinks the step, which would leave nothing to see of the large runs.
  const bool shares = curve.key.is_strong_scaling;
  BarChart chart{
      .frame = {"Where a step's time goes", curve.describe_scaling()},
      .x = {.title = shares ? "Share of a step" : "Seconds a step; with perfect scaling all bars are equal",
            .suffix = shares ? "%" : ""}};
  for (std::size_t phase = 0; phase < phase_count; ++phase)
    chart.parts.push_back({std::string(name_of(StepPhase{phase})), static_cast<Colour>(phase)});
  for (const Point& point : curve.points) {
    if (!point.phases) continue;
    const double step = std::accumulate(point.phases->begin(), point.phases->end(), 0.0);
    BarChart::Bar bar{.label = describe_layout(point.layout), .note = format_seconds(step)};
    for (const double seconds : *point.phases) bar.parts.push_back(shares ? 100 * seconds / step : seconds);
    chart.bars.push_back(bar);
  }
  if (chart.bars.empty()) return {};
  return {figure("phases", suffix, chart)};
}

Figures energy_figure(const Curve& curve, const std::string& suffix) {
  const Points points = points_with_energy(curve);
  if (points.size() < 2) return {};
  const Energy& counters = *points.front()->energy;
  BarChart chart{
      .frame = {"Energy for an image", "From " + counters.source + ", which covers " + counters.covers},
      .x = {.title = "Joules an image"},
      .parts = {{"The least", Colour::green}, {"Other layouts", Colour::blue}}};
  const Point* const least = *std::ranges::min_element(
      points, {}, [](const Point* point) { return *point->energy->joules_per_image; });
  for (const Point* point : points) {
    const double joules = *point->energy->joules_per_image;
    chart.bars.push_back(
        {describe_layout(point->layout),
         {point == least ? joules : 0, point == least ? 0 : joules},
         format_number(joules) + " J, at " + format_number(point->energy->mean_watts) + " W"});
  }
  return {figure("energy", suffix, chart)};
}

Figures sizing_figure(const JobSizing& sizing, const std::string& suffix) {
  Series measured{.name = "At the measured speed"};
  Series projected{
      .name = "Projected", .colour = Colour::purple, .line = Line::none, .marker = Marker::hollow};
  Series projection_line{.colour = Colour::purple, .line = Line::dashed, .marker = Marker::none};
  Axis x{.title = sizing.unit == "GPU" ? "GPUs" : "Nodes", .logarithmic = true};
  for (const SizeEstimate& estimate : sizing.estimates) {
    DataPoint data_point{static_cast<double>(estimate.size), estimate.hours};
    if (sizing.chosen.size == estimate.size) data_point.label = format_count(estimate.size, sizing.unit);
    (estimate.projected ? projected : measured).data_points.push_back(data_point);
    if (!estimate.projected) projection_line.data_points.clear();
    projection_line.data_points.push_back({data_point.x, data_point.y});
    const bool fills_gap =
        estimate.projected && !data_point.label.empty() && estimate.size < sizing.estimates.back().size;
    if (!fills_gap) x.ticks.push_back({data_point.x, format_count(estimate.size, "")});
  }
  const Series deadline = reference_line(
      format_count(sizing.goal.hours, "hour"), {measured.data_points.front().x, sizing.goal.hours},
      {projection_line.data_points.back().x, sizing.goal.hours}, Colour::orange);
  return {figure("plan", suffix,
                 LineChart{{"Time to train", sizing.question()},
                           x,
                           {.title = "Hours", .logarithmic = true},
                           {projected, measured, projection_line, deadline}})};
}

}  // namespace trainer::report

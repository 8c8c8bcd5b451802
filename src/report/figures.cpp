#include "report/figures.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "report/chart.hpp"
#include "report/text.hpp"

namespace trainer::report {
namespace {

using Line = Series::Line;
using Marker = Series::Marker;
using Points = std::vector<const Point*>;

constexpr std::array stems{"throughput", "speedup", "efficiency", "phases", "plan", "loss", "accuracy"};

template <class Chart>
Figure figure(std::string_view stem, const std::string& suffix, const Chart& chart) {
  return {std::string(stem) + suffix + ".svg", chart.frame.title, draw(chart)};
}

Series guide(std::string name, Mark from, Mark to, Colour colour = Colour::grey) {
  return {std::move(name), colour, Line::dashed, Marker::none, {std::move(from), std::move(to)}};
}

/// The line from `baseline` on.
Points from(const Curve& curve, const Point& baseline) {
  Points points = curve.line();
  std::erase_if(points, [&](const Point* point) { return point->units <= baseline.units; });
  points.insert(points.begin(), &baseline);
  return points;
}

/// Placed by cores or GPUs, and labelled in nodes too where there are several.
Axis size_axis(const Curve& curve, const Points& points) {
  const bool gpus = curve.key.work.on_gpus();
  const Point* node = curve.node_baseline();
  const bool whole_nodes = !gpus && points.front() == node;
  Axis axis{.title = whole_nodes ? "Nodes of " + count(node->units_per_node(), "core")
                     : gpus      ? "GPUs"
                                 : "Cores",
            .logarithmic = points.back()->units > 8 * points.front()->units};
  for (const Point* point : points) {
    const bool add_nodes = !whole_nodes && (point->layout.nodes > 1 || point == node);
    axis.ticks.push_back({static_cast<double>(point->units),
                          count(whole_nodes ? point->layout.nodes : point->units, ""),
                          add_nodes ? count(point->layout.nodes, "node") : ""});
  }
  return axis;
}

/// The point's median and range, times `factor`.
Mark mark_of(const Point& point, double factor) {
  return {static_cast<double>(point.units), point.median * factor, point.min * factor, point.max * factor};
}

Mark throughput_mark(const Curve& curve, const Point& point) {
  constexpr std::size_t max_labels = 12;
  const Points line = curve.line();
  const Point& largest = *line.back();
  Mark mark = mark_of(point, 1);
  mark.side = Mark::Side::below;
  const bool ends_in_splits =
      largest.layout.nodes == 1 && std::ranges::count(curve.points, largest.units, &Point::units) > 1;
  if (ends_in_splits && point.units == largest.units) {
    mark.label = number(point.median) + " with " + describe_split(point.layout);
    mark.side = Mark::Side::right;
  } else if (&point == line.front() || &point == &largest || &point == curve.node_baseline() ||
             (point.fastest && line.size() <= max_labels)) {
    mark.label = number(point.median);
  }
  return mark;
}

Series ideal_line(std::string name, const Point& baseline, const Point& last, double start, Colour colour) {
  return guide(std::move(name), {static_cast<double>(baseline.units), start},
               {static_cast<double>(last.units), start * last.units / baseline.units}, colour);
}

Figure speedup_figure(const Curve& curve, const std::string& suffix) {
  const Point& baseline = curve.headline_baseline();
  const Points points = from(curve, baseline);
  Series measured{.name = "Measured"};
  for (const Point* point : points) measured.marks.push_back(mark_of(*point, 1 / baseline.median));
  measured.marks.back().side = Mark::Side::below;
  measured.marks.back().label = number(measured.marks.back().y) + "×";
  const Axis x = size_axis(curve, points);
  return figure("speedup", suffix,
                LineChart{{"Speed-up over " + curve.name_of(baseline), curve.scaling(), Frame::half_width},
                          x,
                          {.logarithmic = x.logarithmic, .suffix = "×"},
                          {measured, ideal_line("Ideal", baseline, *points.back(), 1, Colour::grey)}});
}

Figure efficiency_figure(const Curve& curve, const std::string& suffix) {
  const Point& baseline = curve.headline_baseline();
  const Points points = from(curve, baseline);
  Series measured{.name = "Measured"};
  for (const Point* point : points) {
    Mark mark = mark_of(*point, 100 / baseline.median * baseline.units / point->units);
    mark.label = percent(mark.y / 100);
    if (mark.y < 100 * efficiency_floor && mark.y > 20) mark.side = Mark::Side::below;
    measured.marks.push_back(mark);
  }
  const double floor = 100 * efficiency_floor;
  const Series threshold = guide(percent(efficiency_floor), {measured.marks.front().x, floor},
                                 {measured.marks.back().x, floor}, Colour::orange);
  return figure(
      "efficiency", suffix,
      LineChart{{"Efficiency against " + curve.name_of(baseline), curve.scaling(), Frame::half_width},
                size_axis(curve, points),
                {.suffix = "%"},
                {measured, threshold}});
}

/// Each run's validation values as a solid line and its training values as a dashed one.
Figures epoch_figure(std::span<const Run* const> runs, std::string_view stem, const std::string& suffix,
                     LineChart chart, std::optional<double> Epoch::* training,
                     std::optional<double> Epoch::* validation, double factor) {
  long last_epoch = 0;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    std::string name = "Run " + std::to_string(i + 1) + ": " + count(runs[i]->layout.ranks, "rank");
    for (const auto value : {validation, training}) {
      Series series{.colour = static_cast<Colour>(i), .line = value == training ? Line::dashed : Line::solid};
      for (const Epoch& epoch : runs[i]->epochs) {
        if (!(epoch.*value)) continue;
        series.marks.push_back({static_cast<double>(epoch.index), *(epoch.*value) * factor});
        last_epoch = std::max(last_epoch, epoch.index);
      }
      if (series.marks.empty()) continue;
      series.marker = series.marks.size() > 20 ? Marker::none
                      : value == training      ? Marker::hollow
                                               : Marker::filled;
      series.name = std::exchange(name, "");
      chart.series.push_back(std::move(series));
    }
  }
  if (chart.series.empty()) return {};
  // Round ticks would fall between so few epochs.
  for (long epoch = 1; last_epoch <= 10 && epoch <= last_epoch; ++epoch) {
    chart.x.ticks.push_back({static_cast<double>(epoch), std::to_string(epoch)});
  }
  return {figure(stem, suffix, chart)};
}

}  // namespace

Figures throughput_figure(const Curve& curve, const std::string& suffix) {
  const Points line = curve.line();
  Series measured{.name = "Measured: median and range"};
  Series others{.name = "Slower layouts", .line = Line::none, .marker = Marker::hollow};
  for (const Point& point : curve.points)
    (point.fastest ? measured : others).marks.push_back(throughput_mark(curve, point));
  std::ranges::sort(others.marks, {}, &Mark::y);

  const Work& work = curve.key.work;
  const Axis x = size_axis(curve, line);
  LineChart chart{
      {"Training throughput on " + describe_hardware(work), curve.scaling() + "; " + describe_task(work)},
      x,
      {.title = "Images a second", .logarithmic = x.logarithmic},
      {measured, others}};
  const auto add_ideal = [&](const Point& start, Colour colour) {
    chart.series.push_back(
        ideal_line("Ideal from " + curve.size_of(start), start, *line.back(), start.median, colour));
  };
  if (line.size() > 1) add_ideal(curve.baseline(), Colour::grey);
  if (&curve.headline_baseline() != &curve.baseline()) add_ideal(curve.headline_baseline(), Colour::orange);
  return {figure("throughput", suffix, chart)};
}

Figures empty_throughput_figure() {
  const Frame frame{"Training throughput", "Nothing to plot: no run completed on cores or GPUs of its own."};
  return {{"throughput.svg", frame.title, draw(frame)}};
}

Figures scaling_figures(const Curve& curve, const std::string& suffix) {
  if (curve.line().size() < 2) return {};
  return {speedup_figure(curve, suffix), efficiency_figure(curve, suffix)};
}

Figures phases_figure(const Curve& curve, const std::string& suffix) {
  // Strong scaling shrinks the step, which would leave nothing to see of the large runs.
  const bool shares = curve.key.strong;
  BarChart chart{
      .frame = {"Where a step's time goes", curve.scaling()},
      .x = {.title = shares ? "Share of a step" : "Seconds a step; with perfect scaling all bars are equal",
            .suffix = shares ? "%" : ""}};
  for (std::size_t phase = 0; phase < phase_count; ++phase)
    chart.part_names.emplace_back(name_of(Phase{phase}));
  for (const Point& point : curve.points) {
    if (!point.phases) continue;
    const double step = std::accumulate(point.phases->begin(), point.phases->end(), 0.0);
    BarChart::Bar bar{.label = describe_layout(point.layout), .note = duration(step)};
    for (const double seconds : *point.phases) bar.parts.push_back(shares ? 100 * seconds / step : seconds);
    chart.bars.push_back(bar);
  }
  if (chart.bars.empty()) return {};
  return {figure("phases", suffix, chart)};
}

Figures plan_figure(const Plan& plan, const std::string& suffix) {
  Series measured{.name = "At the measured speed"};
  Series projected{
      .name = "Projected", .colour = Colour::purple, .line = Line::none, .marker = Marker::hollow};
  Series bridge{.colour = Colour::purple, .line = Line::dashed, .marker = Marker::none};
  Axis x{.title = plan.unit == "GPU" ? "GPUs" : "Nodes", .logarithmic = true};
  for (const Estimate& estimate : plan.estimates) {
    Mark mark{static_cast<double>(estimate.size), estimate.hours};
    if (plan.answer && plan.answer->size == estimate.size) mark.label = count(estimate.size, plan.unit);
    (estimate.projected ? projected : measured).marks.push_back(mark);
    if (!estimate.projected) bridge.marks.clear();
    bridge.marks.push_back({mark.x, mark.y});
    const bool fills_gap =
        estimate.projected && !mark.label.empty() && estimate.size < plan.estimates.back().size;
    if (!fills_gap) x.ticks.push_back({mark.x, count(estimate.size, "")});
  }
  const Series deadline = guide(count(plan.goal.hours, "hour"), {measured.marks.front().x, plan.goal.hours},
                                {bridge.marks.back().x, plan.goal.hours}, Colour::orange);
  return {figure("plan", suffix,
                 LineChart{{"Time to train", plan.question()},
                           x,
                           {.title = "Hours", .logarithmic = true},
                           {projected, measured, bridge, deadline}})};
}

Figures training_figures(std::span<const Run* const> runs, const std::string& suffix) {
  const auto chart = [](std::string title, std::string unit) {
    return LineChart{{std::move(title), "Solid: validation. Dashed: training.", Frame::half_width},
                     {.title = "Epoch"},
                     {.suffix = std::move(unit)}};
  };
  Figures figures =
      epoch_figure(runs, "loss", suffix, chart("Loss", ""), &Epoch::train_loss, &Epoch::val_loss, 1);
  for (Figure& accuracy : epoch_figure(runs, "accuracy", suffix, chart("Top-1 accuracy", "%"),
                                       &Epoch::train_top1, &Epoch::val_top1, 100)) {
    figures.push_back(std::move(accuracy));
  }
  return figures;
}

bool is_figure_name(const std::string& file) {
  return std::ranges::any_of(stems, [&](std::string_view stem) {
    const std::size_t extension = file.find_first_not_of("-0123456789", stem.size());
    return file.starts_with(stem) && extension != std::string::npos && extension <= stem.size() + 3 &&
           file.substr(extension) == ".svg";
  });
}

}  // namespace trainer::report

#include "report/render/chart.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "report/analysis/number_format.hpp"
#include "report/render/canvas.hpp"

namespace trainer::report {
namespace {

struct ValueRange {
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

/// Maps values to pixels.
struct AxisScale {
  double operator()(double value) const {
    const auto transform = [&](double v) { return logarithmic ? std::log(v) : v; };
    const double span = transform(range.high) - transform(range.low);
    return from + (to - from) * (span > 0 ? (transform(value) - transform(range.low)) / span : 0.5);
  }

  ValueRange range;
  bool logarithmic;
  double from, to;
};

/// Returns the multiples of 1, 2 or 5 times a power of ten that lie within `range`.
std::vector<Tick> round_ticks(const Axis& axis, ValueRange range) {
  std::vector<Tick> ticks;
  const auto add = [&](double value) {
    if (value >= range.low && value <= range.high * (1 + 1e-9))
      ticks.push_back({value, format_axis_number(value) + axis.suffix});
  };
  if (axis.logarithmic) {
    const bool few_decades = range.high / range.low < 500;
    for (int power = std::floor(std::log10(range.low)); power <= std::log10(range.high); ++power) {
      for (const int digit : {1, 2, 5}) {
        if (digit == 1 || few_decades) add(digit * std::pow(10, power));
      }
    }
    return ticks;
  }
  const double rough = range.high / 7;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : rough > decade ? 2 : 1);
  for (int i = 0; i <= 7; ++i) add(i * step);
  return ticks;
}

/// Keeps every n-th tick, counting from the last, so that labels do not touch.
void draw_x_axis(Canvas& canvas, const Axis& axis, const AxisScale& x, double top, double bottom) {
  const std::vector<Tick> ticks = axis.ticks.empty() ? round_ticks(axis, x.range) : axis.ticks;
  double widest = 0;
  bool two_lines = false;
  for (const Tick& tick : ticks) {
    widest = std::max({widest, Canvas::width_of(tick.label), Canvas::width_of(tick.second_line, 11)});
    two_lines = two_lines || !tick.second_line.empty();
  }
  double previous = std::numeric_limits<double>::infinity();
  for (const Tick& tick : std::views::reverse(ticks)) {
    const double at = x(tick.value);
    if (previous - at < widest + 3) continue;
    previous = at;
    canvas.add(shape::GridLine{{at, top}, {at, bottom + 4}});
    canvas.text({at, bottom + 18}, tick.label, {.anchor = Anchor::middle});
    canvas.text({at, bottom + 32}, tick.second_line, {.size = 11, .anchor = Anchor::middle});
  }
  canvas.text({(x.from + x.to) / 2, bottom + (two_lines ? 50 : 38)}, axis.title, {.anchor = Anchor::middle});
}

void draw_line_and_markers(Canvas& canvas, const Series& series,
                           const std::vector<CanvasPosition>& positions) {
  if (series.line != Series::Line::none) {
    const bool dashed = series.line == Series::Line::dashed;
    canvas.add(shape::Line{positions, series.colour, dashed ? 1.4 : 2.2, dashed});
  }
  if (series.marker == Series::Marker::none) return;
  for (const CanvasPosition& at : positions)
    canvas.add(shape::Dot{at, series.colour, series.marker == Series::Marker::small ? 1.6 : 4,
                          series.marker == Series::Marker::hollow});
}

void draw_legend(Canvas& canvas, const std::vector<Series>& all) {
  for (const Series& series : all) {
    if (series.name.empty() || series.data_points.empty()) continue;
    const CanvasPosition at = canvas.legend_entry(series.name);
    draw_line_and_markers(canvas,
                          {.colour = series.colour, .line = series.line, .marker = Series::Marker::none},
                          {{at.x - 11, at.y}, {at.x + 11, at.y}});
    draw_line_and_markers(
        canvas, {.colour = series.colour, .line = Series::Line::none, .marker = series.marker}, {at});
  }
}

void draw_series(Canvas& canvas, const Series& series, const AxisScale& x, const AxisScale& y) {
  std::vector<CanvasPosition> positions;
  for (const DataPoint& data_point : series.data_points) {
    const double at = x(data_point.x);
    positions.push_back({at, y(data_point.y)});
    if (data_point.low == data_point.high) continue;
    const double low = y(data_point.low), high = y(data_point.high);
    canvas.add(
        shape::Line{{{at - 4, low}, {at + 4, low}, {at, low}, {at, high}, {at - 4, high}, {at + 4, high}},
                    series.colour,
                    1.2});
  }
  if (!positions.empty()) draw_line_and_markers(canvas, series, positions);
}

/// Places labels from the right, since the largest run matters most.
void draw_labels(Canvas& canvas, const std::vector<Series>& all, const AxisScale& x, const AxisScale& y) {
  std::vector<std::pair<CanvasPosition, double>> placed;
  const auto touches = [&](CanvasPosition at, double width) {
    return std::ranges::any_of(placed, [&](const auto& other) {
      return std::abs(other.first.x - at.x) < (other.second + width) / 2 &&
             std::abs(other.first.y - at.y) < 14;
    });
  };
  for (const Series& series : all) {
    for (const DataPoint& data_point : std::views::reverse(series.data_points)) {
      if (data_point.label.empty()) continue;
      const double width = Canvas::width_of(data_point.label, 11) + 8;
      const bool whisker = data_point.low != data_point.high;
      CanvasPosition at{x(data_point.x), y(whisker ? data_point.high : data_point.y) - 9};
      if (data_point.side == DataPoint::Side::below) at.y = y(whisker ? data_point.low : data_point.y) + 19;
      if (data_point.side == DataPoint::Side::right) at = {at.x + 6 + width / 2, y(data_point.y) + 4};
      while (data_point.side == DataPoint::Side::right && touches(at, width)) at.y += 2;
      if (touches(at, width) || at.y > y.from - 2) continue;
      placed.emplace_back(at, width);
      canvas.text(at, data_point.label, {.size = 11, .anchor = Anchor::middle, .bold = true});
    }
  }
}

}  // namespace

Drawing draw(const LineChart& chart) {
  Canvas canvas(chart.frame);
  draw_legend(canvas, chart.series);

  ValueRange xs, ys;
  double right_margin = 28;
  for (const Series& series : chart.series) {
    for (const DataPoint& data_point : series.data_points) {
      xs.include(data_point.x);
      ys.include(data_point.y);
      if (data_point.side == DataPoint::Side::right)
        right_margin = std::max(right_margin, Canvas::width_of(data_point.label, 11) + 16);
      if (data_point.low == data_point.high) continue;
      ys.include(data_point.low);
      ys.include(data_point.high);
    }
  }
  if (chart.y.logarithmic) {
    const double room = std::max(1.5, std::pow(ys.high / ys.low, 0.09));
    ys = {ys.low / room, ys.high * room};
  } else {
    ys = {0, ys.high > 1e-30 ? ys.high * 1.1 : 1};
  }

  // A long legend makes the chart taller, and not the plot flatter.
  const double height =
      std::max(chart.frame.width == ChartFrame::full_width ? 460.0 : 370.0, canvas.top() + 270);
  const double left = 64, right = chart.frame.width - ChartFrame::margin;
  const bool two_lines =
      std::ranges::any_of(chart.x.ticks, [](const Tick& tick) { return !tick.second_line.empty(); });
  const AxisScale x{xs, chart.x.logarithmic, left + 24, right - right_margin};
  const AxisScale y{ys, chart.y.logarithmic, height - (two_lines ? 64 : 52), canvas.top() + 32};
  canvas.text({ChartFrame::margin, y.to - 10}, chart.y.title, {});
  for (const Tick& tick : round_ticks(chart.y, ys)) {
    canvas.add(shape::GridLine{{left, y(tick.value)}, {right, y(tick.value)}});
    canvas.text({left - 7, y(tick.value) + 4}, tick.label, {.anchor = Anchor::end});
  }
  draw_x_axis(canvas, chart.x, x, y.to, y.from);
  canvas.add(shape::Line{{{left, y.from}, {right, y.from}}, Colour::grey, 1});
  for (const Series& series : std::views::reverse(chart.series)) draw_series(canvas, series, x, y);
  draw_labels(canvas, chart.series, x, y);
  return canvas.finish(height);
}

Drawing draw(const BarChart& chart) {
  constexpr double pitch = 22, thickness = 15;
  Canvas canvas(chart.frame);
  for (std::size_t i = 0; i < chart.parts.size(); ++i) {
    if (std::ranges::none_of(chart.bars, [i](const BarChart::Bar& bar) { return bar.parts[i] > 0; }))
      continue;
    const CanvasPosition at = canvas.legend_entry(chart.parts[i].name);
    canvas.add(shape::Box{{at.x - 1, at.y - 6}, 12, 12, chart.parts[i].colour});
  }
  ValueRange totals{0, 0};
  double label_width = 0, note_width = 0;
  for (const BarChart::Bar& bar : chart.bars) {
    totals.include(std::accumulate(bar.parts.begin(), bar.parts.end(), 0.0));
    label_width = std::max(label_width, Canvas::width_of(bar.label));
    note_width = std::max(note_width, Canvas::width_of(bar.note));
  }
  const AxisScale x{totals, false, ChartFrame::margin + label_width,
                    chart.frame.width - ChartFrame::margin - note_width - 8};
  const double top = canvas.top() + 16, bottom = top + pitch * chart.bars.size();
  draw_x_axis(canvas, chart.x, x, top, bottom);
  double y = top + (pitch - thickness) / 2;
  for (const BarChart::Bar& bar : chart.bars) {
    canvas.text({x.from - 8, y + 12}, bar.label, {.anchor = Anchor::end});
    double sum = 0;
    for (std::size_t i = 0; i < bar.parts.size(); ++i) {
      if (bar.parts[i] > 0)
        canvas.add(shape::Box{{x(sum), y}, x(sum + bar.parts[i]) - x(sum), thickness, chart.parts[i].colour});
      sum += bar.parts[i];
    }
    canvas.text({x(sum) + 8, y + 12}, bar.note, {});
    y += pitch;
  }
  return canvas.finish(bottom + 52);
}

Drawing draw(const ChartFrame& frame) { return Canvas(frame).finish(64); }

}  // namespace trainer::report

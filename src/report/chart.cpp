#include "report/chart.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "report/canvas.hpp"
#include "report/text.hpp"

namespace trainer::report {
namespace {

using Anchor = Canvas::Anchor;

struct Range {
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

/// Maps values to pixels.
struct Scale {
  double operator()(double value) const {
    const auto warp = [&](double v) { return logarithmic ? std::log(v) : v; };
    const double span = warp(range.high) - warp(range.low);
    return from + (to - from) * (span > 0 ? (warp(value) - warp(range.low)) / span : 0.5);
  }

  Range range;
  bool logarithmic;
  double from, to;
};

/// Multiples of 1, 2 or 5 times a power of ten that lie within `range`.
std::vector<Tick> round_ticks(const Axis& axis, Range range) {
  std::vector<Tick> ticks;
  const auto add = [&](double value) {
    if (value >= range.low && value <= range.high * (1 + 1e-9))
      ticks.push_back({value, short_number(value) + axis.suffix});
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
void draw_x_axis(Canvas& canvas, const Axis& axis, const Scale& x, double top, double bottom) {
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
    canvas.rule({at, top}, {at, bottom + 4});
    canvas.text({at, bottom + 18}, tick.label, {.anchor = Anchor::middle});
    canvas.text({at, bottom + 32}, tick.second_line, {.size = 11, .anchor = Anchor::middle});
  }
  canvas.text({(x.from + x.to) / 2, bottom + (two_lines ? 50 : 38)}, axis.title, {.anchor = Anchor::middle});
}

void draw_marks(Canvas& canvas, const Series& series, const std::vector<Position>& positions) {
  if (series.line != Series::Line::none) {
    const bool dashed = series.line == Series::Line::dashed;
    canvas.line(positions, series.colour, dashed ? 1.4 : 2.2, dashed);
  }
  if (series.marker == Series::Marker::none) return;
  for (const Position& at : positions) canvas.dot(at, series.colour, series.marker == Series::Marker::hollow);
}

void draw_legend(Canvas& canvas, const std::vector<Series>& all) {
  for (const Series& series : all) {
    if (series.name.empty() || series.marks.empty()) continue;
    const Position at = canvas.legend_entry(series.name);
    draw_marks(canvas, {.colour = series.colour, .line = series.line, .marker = Series::Marker::none},
               {{at.x - 11, at.y}, {at.x + 11, at.y}});
    draw_marks(canvas, {.colour = series.colour, .line = Series::Line::none, .marker = series.marker}, {at});
  }
}

void draw_series(Canvas& canvas, const Series& series, const Scale& x, const Scale& y) {
  std::vector<Position> positions;
  for (const Mark& mark : series.marks) {
    const double at = x(mark.x);
    positions.push_back({at, y(mark.y)});
    if (mark.low == mark.high) continue;
    const double low = y(mark.low), high = y(mark.high);
    canvas.line({{at - 4, low}, {at + 4, low}, {at, low}, {at, high}, {at - 4, high}, {at + 4, high}},
                series.colour, 1.2);
  }
  if (!positions.empty()) draw_marks(canvas, series, positions);
}

/// From the right, since the largest run matters most.
void draw_labels(Canvas& canvas, const std::vector<Series>& all, const Scale& x, const Scale& y) {
  std::vector<std::pair<Position, double>> placed;
  const auto touches = [&](Position at, double width) {
    return std::ranges::any_of(placed, [&](const auto& other) {
      return std::abs(other.first.x - at.x) < (other.second + width) / 2 &&
             std::abs(other.first.y - at.y) < 14;
    });
  };
  for (const Series& series : all) {
    for (const Mark& mark : std::views::reverse(series.marks)) {
      if (mark.label.empty()) continue;
      const double width = Canvas::width_of(mark.label, 11) + 8;
      const bool whisker = mark.low != mark.high;
      Position at{x(mark.x), y(whisker ? mark.high : mark.y) - 9};
      if (mark.side == Mark::Side::below) at.y = y(whisker ? mark.low : mark.y) + 19;
      if (mark.side == Mark::Side::right) at = {at.x + 6 + width / 2, y(mark.y) + 4};
      while (mark.side == Mark::Side::right && touches(at, width)) at.y += 2;
      if (touches(at, width) || at.y > y.from - 2) continue;
      placed.emplace_back(at, width);
      canvas.text(at, mark.label, {.size = 11, .anchor = Anchor::middle, .strong = true});
    }
  }
}

}  // namespace

std::string draw(const LineChart& chart) {
  Canvas canvas(chart.frame);
  draw_legend(canvas, chart.series);

  Range xs, ys;
  double overhang = 28;
  for (const Series& series : chart.series) {
    for (const Mark& mark : series.marks) {
      xs.include(mark.x);
      ys.include(mark.y);
      if (mark.side == Mark::Side::right)
        overhang = std::max(overhang, Canvas::width_of(mark.label, 11) + 16);
      if (mark.low == mark.high) continue;
      ys.include(mark.low);
      ys.include(mark.high);
    }
  }
  if (chart.y.logarithmic) {
    const double room = std::max(1.5, std::pow(ys.high / ys.low, 0.09));
    ys = {ys.low / room, ys.high * room};
  } else {
    ys = {0, ys.high > 1e-30 ? ys.high * 1.1 : 1};
  }

  const double height = chart.frame.width == Frame::full_width ? 460 : 370;
  const double left = 64, right = chart.frame.width - Canvas::margin;
  const bool two_lines =
      std::ranges::any_of(chart.x.ticks, [](const Tick& tick) { return !tick.second_line.empty(); });
  const Scale x{xs, chart.x.logarithmic, left + 24, right - overhang};
  const Scale y{ys, chart.y.logarithmic, height - (two_lines ? 64 : 52), canvas.top() + 32};
  canvas.text({Canvas::margin, y.to - 10}, chart.y.title, {});
  for (const Tick& tick : round_ticks(chart.y, ys)) {
    canvas.rule({left, y(tick.value)}, {right, y(tick.value)});
    canvas.text({left - 7, y(tick.value) + 4}, tick.label, {.anchor = Anchor::end});
  }
  draw_x_axis(canvas, chart.x, x, y.to, y.from);
  canvas.line({{left, y.from}, {right, y.from}}, Colour::grey, 1);
  for (const Series& series : std::views::reverse(chart.series)) draw_series(canvas, series, x, y);
  draw_labels(canvas, chart.series, x, y);
  return canvas.finish(height);
}

std::string draw(const BarChart& chart) {
  constexpr double pitch = 22, thickness = 15;
  Canvas canvas(chart.frame);
  for (std::size_t i = 0; i < chart.part_names.size(); ++i) {
    const Position at = canvas.legend_entry(chart.part_names[i]);
    canvas.box({at.x - 1, at.y - 6}, 12, 12, static_cast<Colour>(i));
  }
  Range totals{0, 0};
  double label_width = 0, note_width = 0;
  for (const BarChart::Bar& bar : chart.bars) {
    totals.include(std::accumulate(bar.parts.begin(), bar.parts.end(), 0.0));
    label_width = std::max(label_width, Canvas::width_of(bar.label));
    note_width = std::max(note_width, Canvas::width_of(bar.note));
  }
  const Scale x{totals, false, Canvas::margin + label_width,
                chart.frame.width - Canvas::margin - note_width - 8};
  const double top = canvas.top() + 16, bottom = top + pitch * chart.bars.size();
  draw_x_axis(canvas, chart.x, x, top, bottom);
  double y = top + (pitch - thickness) / 2;
  for (const BarChart::Bar& bar : chart.bars) {
    canvas.text({x.from - 8, y + 12}, bar.label, {.anchor = Anchor::end});
    double sum = 0;
    for (std::size_t i = 0; i < bar.parts.size(); ++i) {
      canvas.box({x(sum), y}, x(sum + bar.parts[i]) - x(sum), thickness, static_cast<Colour>(i));
      sum += bar.parts[i];
    }
    canvas.text({x(sum) + 8, y + 12}, bar.note, {});
    y += pitch;
  }
  return canvas.finish(bottom + 52);
}

std::string draw(const Frame& frame) { return Canvas(frame).finish(64); }

}  // namespace trainer::report

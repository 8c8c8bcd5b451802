#pragma once

#include <string>
#include <string_view>
#include <vector>

// Charts as SVG that stands alone or inside a page. They know nothing of runs, and escape all text.

namespace trainer::report {

/// How every chart starts, which tells our files from a user's.
constexpr std::string_view chart_signature = R"(<svg class="trainer-chart")";

enum class Colour { blue, orange, green, purple, grey, red };
constexpr std::size_t colour_count = 6;

struct Frame {
  static constexpr double full_width = 920;
  static constexpr double half_width = 452;

  std::string title;
  std::string subtitle;
  double width = full_width;
};

struct Tick {
  double value = 0;
  std::string label;
  std::string second_line;
};

struct Axis {
  std::string title;
  bool logarithmic = false;  ///< A linear y axis starts at 0.
  std::string suffix;        ///< Of each label.
  std::vector<Tick> ticks;   ///< Ascending, and thinned out to fit. Round numbers if empty.
};

struct Mark {
  enum class Side { above, below, right };

  double x = 0;
  double y = 0;
  double low = 0, high = 0;  ///< A whisker, if they differ.
  std::string label;  ///< Gives way to earlier labels: on the right it moves down, elsewhere it is left out.
  Side side = Side::above;
};

struct Series {
  enum class Line { none, solid, dashed };
  enum class Marker { none, filled, hollow };

  std::string name;  ///< Not in the legend if empty.
  Colour colour = Colour::blue;
  Line line = Line::solid;
  Marker marker = Marker::filled;

  std::vector<Mark> marks;
};

struct LineChart {
  Frame frame;
  Axis x, y;
  std::vector<Series> series;  ///< Earlier ones are drawn on top. At least one has a mark.
};

struct BarChart {
  struct Bar {
    std::string label;
    std::vector<double> parts;
    std::string note;
  };

  Frame frame;
  Axis x;
  std::vector<std::string> part_names;
  std::vector<Bar> bars;
};

std::string draw(const LineChart& chart);
/// Horizontal and stacked.
std::string draw(const BarChart& chart);
/// A chart with nothing to show but its titles.
std::string draw(const Frame& frame);

}  // namespace trainer::report

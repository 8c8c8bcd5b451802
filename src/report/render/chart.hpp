#pragma once

#include <string>
#include <string_view>
#include <vector>

// These charts are SVG that can stand alone or inside a page. They know nothing of runs, and escape all text.

namespace trainer::report {

/// Every chart starts with this text, which tells the report's files from a user's.
constexpr std::string_view svg_signature = R"(<svg class="trainer-chart")";

enum class Colour { blue, orange, green, purple, grey, red };
constexpr std::size_t colour_count = 6;

struct ChartFrame {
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
  std::string suffix;        ///< It is appended to each label.
  std::vector<Tick> ticks;   ///< They ascend, and are thinned to fit. If empty, round numbers are used.
};

struct DataPoint {
  enum class Side { above, below, right };

  double x = 0;
  double y = 0;
  double low = 0, high = 0;  ///< An error bar is drawn if these differ.
  /// If the label would touch an earlier one, it moves down on the right side and is left out elsewhere.
  std::string label;
  Side side = Side::above;
};

struct Series {
  enum class Line { none, solid, dashed };
  enum class Marker { none, filled, hollow };

  std::string name;  ///< A series without a name is not in the legend.
  Colour colour = Colour::blue;
  Line line = Line::solid;
  Marker marker = Marker::filled;

  std::vector<DataPoint> data_points;
};

struct LineChart {
  ChartFrame frame;
  Axis x, y;
  std::vector<Series> series;  ///< Earlier ones are drawn on top. At least one must have a point.
};

struct BarChart {
  struct Bar {
    std::string label;
    std::vector<double> parts;
    std::string note;
  };

  ChartFrame frame;
  Axis x;
  std::vector<std::string> part_names;
  std::vector<Bar> bars;
};

std::string draw(const LineChart& chart);
/// Draws horizontal, stacked bars.
std::string draw(const BarChart& chart);
/// Draws a chart that shows only its titles.
std::string draw(const ChartFrame& frame);

}  // namespace trainer::report

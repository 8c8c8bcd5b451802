#pragma once

#include <string>
#include <vector>

#include "report/render/drawing.hpp"

// These charts know nothing of runs.

namespace trainer::report {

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
  enum class Marker { none, filled, hollow, small };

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

  struct Part {
    std::string name;
    Colour colour;
  };

  ChartFrame frame;
  Axis x;
  std::vector<Part> parts;  ///< One that no bar has is not in the legend.
  std::vector<Bar> bars;
};

Drawing draw(const LineChart& chart);
/// Draws horizontal, stacked bars.
Drawing draw(const BarChart& chart);
/// Draws a chart that shows only its titles.
Drawing draw(const ChartFrame& frame);

}  // namespace trainer::report

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/render/chart.hpp"

namespace trainer::report {

struct CanvasPosition {
  double x = 0;
  double y = 0;
};

/// Writes SVG. Colours are attributes, which every importer understands; a style sheet darkens them for
/// viewers that ask. The background is opaque, so the chart is legible on any page.
class SvgCanvas {
 public:
  enum class Anchor { start, middle, end };
  struct Font {
    double size = 12;
    Anchor anchor = Anchor::start;
    bool bold = false;
  };

  static constexpr double margin = 16;

  /// Starts with the frame's titles.
  explicit SvgCanvas(ChartFrame frame);
  /// Returns the y at which the space under the titles and the legend begins.
  double top() const { return top_; }
  /// Adds `name` to the legend, and returns the middle of the space for its sample.
  CanvasPosition legend_entry(std::string_view name);

  void text(CanvasPosition at, std::string_view text, Font font);
  void grid_line(CanvasPosition from, CanvasPosition to);
  void line(const std::vector<CanvasPosition>& points, Colour colour, double width, bool dashed = false);
  void dot(CanvasPosition at, Colour colour, bool hollow);
  void box(CanvasPosition corner, double width, double height, Colour colour);

  std::string finish(double height) const;

  /// Returns an estimate that errs on the wide side, since the viewer chooses the font.
  static double width_of(std::string_view text, double size = 12);

 private:
  ChartFrame frame_;
  std::string body_;
  double top_ = 0;
  double legend_x_;
};

}  // namespace trainer::report

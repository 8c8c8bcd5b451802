#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/chart.hpp"

namespace trainer::report {

struct Position {
  double x = 0;
  double y = 0;
};

/// Writes SVG. Colours are attributes, which every importer understands; a style sheet darkens them for
/// viewers that ask. The background is opaque, so the chart is legible on any page.
class Canvas {
 public:
  enum class Anchor { start, middle, end };
  struct Font {
    double size = 12;
    Anchor anchor = Anchor::start;
    bool strong = false;
  };

  static constexpr double margin = 16;

  /// Starts with the frame's titles.
  explicit Canvas(Frame frame);
  /// Where the space under the titles and the legend begins.
  double top() const { return top_; }
  /// Adds `name` to the legend, and returns the middle of the space for its sample.
  Position legend_entry(std::string_view name);

  void text(Position at, std::string_view text, Font font);
  void rule(Position from, Position to);
  void line(const std::vector<Position>& points, Colour colour, double width, bool dashed = false);
  void dot(Position at, Colour colour, bool hollow);
  void box(Position corner, double width, double height, Colour colour);

  std::string finish(double height) const;

  /// An estimate that errs on the wide side, since the viewer chooses the font.
  static double width_of(std::string_view text, double size = 12);

 private:
  Frame frame_;
  std::string body_;
  double top_ = 0;
  double legend_x_;
};

}  // namespace trainer::report

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "report/render/drawing.hpp"
#include "support/text.hpp"

namespace trainer::report {

/// Collects a chart's shapes, and lays out its legend.
class Canvas {
 public:
  explicit Canvas(ChartFrame frame) : drawing_{std::move(frame)}, legend_x_(drawing_.frame.width) {}

  /// Returns the y at which the space under the titles and the legend begins.
  double top() const { return top_; }

  /// Adds `name` to the legend, and returns the middle of the space for its sample.
  CanvasPosition legend_entry(std::string_view name) {
    constexpr double sample = 28, line_height = 19;
    const double width = sample + width_of(name) + 10;
    if (legend_x_ + width > drawing_.frame.width) {
      legend_x_ = ChartFrame::margin;
      top_ += line_height;
    }
    const CanvasPosition middle{legend_x_ + 11, top_ - 5};
    text({legend_x_ + sample, top_ - 1}, name, {});
    legend_x_ += width;
    return middle;
  }

  void add(Shape shape) { drawing_.shapes.push_back(std::move(shape)); }
  void text(CanvasPosition at, std::string_view text, Font font) {
    if (!text.empty()) add(shape::Text{at, std::string(text), font});
  }

  Drawing finish(double height) {
    drawing_.height = height;
    return std::move(drawing_);
  }

  /// Returns an estimate that errs on the wide side, since the viewer chooses the font.
  static double width_of(std::string_view text, double size = 12) { return 0.54 * size * utf8_length(text); }

 private:
  Drawing drawing_;
  double top_ = ChartFrame::titles_height;
  double legend_x_;
};

}  // namespace trainer::report

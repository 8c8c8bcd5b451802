// A chart as shapes on a page, whose origin is at the top left, and the formats that it can be written in.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace trainer::report {

enum class Colour { blue, orange, green, purple, grey, red };
constexpr std::size_t colour_count = 6;

/// Returns the colour as 0xRRGGBB. All are mid-tones, which show on white and on black.
constexpr unsigned rgb_of(Colour colour) {
  constexpr std::array<unsigned, colour_count> codes{0x2b7fd0, 0xe58a17, 0x1fa37c,
                                                     0xb56bb8, 0x8b96a5, 0xd1453b};
  return codes.at(static_cast<std::size_t>(colour));
}

struct ChartFrame {
  static constexpr double full_width = 920;
  static constexpr double half_width = 452;
  static constexpr double margin = 16;
  /// The titles take this much at the top, and no shape lies there.
  static constexpr double titles_height = 54;

  std::string title;
  std::string subtitle;
  double width = full_width;
};

struct CanvasPosition {
  double x = 0;
  double y = 0;
};

enum class Anchor { start, middle, end };

struct Font {
  double size = 12;
  Anchor anchor = Anchor::start;
  bool bold = false;
};

namespace shape {

struct Text {
  CanvasPosition at;
  std::string text;
  Font font;
};

struct GridLine {
  CanvasPosition from, to;
};

struct Line {
  std::vector<CanvasPosition> points;
  Colour colour;
  double width;
  bool dashed = false;
};

struct Dot {
  CanvasPosition at;
  Colour colour;
  double radius;
  bool hollow = false;
};

struct Box {
  CanvasPosition corner;
  double width, height;
  Colour colour;
};

}  // namespace shape

using Shape = std::variant<shape::Text, shape::GridLine, shape::Line, shape::Dot, shape::Box>;

struct Drawing {
  ChartFrame frame;
  double height = 0;
  std::vector<Shape> shapes;  ///< Later ones cover earlier ones.
};

/// Every file of the format starts with this text, which tells the report's files from a user's.
constexpr std::string_view svg_signature = R"(<svg class="trainer-chart")";
constexpr std::string_view pdf_signature = "%PDF-1.4\n%trainer-chart";

/// The result can stand alone or inside a page. Colours are attributes, which every importer understands; a
/// style sheet darkens them for viewers that ask. The background is opaque, so the chart is legible on any
/// page.
std::string to_svg(const Drawing& drawing);

/// The result is for a paper, whose caption takes the place of the titles. Its font is Helvetica, which has
/// only Western European letters.
std::string to_pdf(const Drawing& drawing);

}  // namespace trainer::report

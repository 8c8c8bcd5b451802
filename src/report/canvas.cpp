#include "report/canvas.hpp"

#include <fmt/format.h>

#include <array>

#include "report/text.hpp"

namespace trainer::report {
namespace {

constexpr std::string_view dark_style =
    "@media screen and (prefers-color-scheme:dark){.trainer-chart .paper{fill:#14181f}"
    ".trainer-chart .rule{stroke:#2e3642}.trainer-chart text{fill:#9aa7b6}.trainer-chart "
    ".strong{fill:#e4e9f0}}";

/// Mid-tones, which show on white and on black.
const char* hex(Colour colour) {
  constexpr std::array<const char*, colour_count> codes{"#2b7fd0", "#e58a17", "#1fa37c",
                                                        "#b56bb8", "#8b96a5", "#d1453b"};
  return codes.at(static_cast<std::size_t>(colour));
}

}  // namespace

Canvas::Canvas(Frame frame) : frame_(std::move(frame)), legend_x_(frame_.width) {
  const auto fitted = [&](std::string_view line, double size) {
    return printable(line, static_cast<std::size_t>((frame_.width - 2 * margin) / (0.5 * size)));
  };
  text({margin, 28}, fitted(frame_.title, 15), {.size = 15, .strong = true});
  text({margin, 46}, fitted(frame_.subtitle, 12), {});
  top_ = 54;
}

Position Canvas::legend_entry(std::string_view name) {
  constexpr double sample = 28;
  const double width = sample + width_of(name) + 10;
  if (legend_x_ + width > frame_.width) {
    legend_x_ = margin;
    top_ += 19;
  }
  const Position middle{legend_x_ + 11, top_ - 5};
  text({legend_x_ + sample, top_ - 1}, name, {});
  legend_x_ += width;
  return middle;
}

void Canvas::text(Position at, std::string_view text, Font font) {
  constexpr std::array anchors{"start", "middle", "end"};
  if (text.empty()) return;
  body_ +=
      fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}" {}>{}</text>)"
                  "\n",
                  at.x, at.y, font.size, anchors.at(static_cast<std::size_t>(font.anchor)),
                  font.strong ? R"(class="strong" fill="#1b2430" font-weight="600")" : R"(fill="#5a6675")",
                  escape_xml(text));
}

void Canvas::rule(Position from, Position to) {
  body_ += fmt::format(R"(<path class="rule" d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#e4e8ed"/>)"
                       "\n",
                       from.x, from.y, to.x, to.y);
}

void Canvas::line(const std::vector<Position>& points, Colour colour, double width, bool dashed) {
  std::string path;
  for (const auto& [x, y] : points) path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x, y);
  body_ += fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{}/>)"
                       "\n",
                       path, hex(colour), width, dashed ? R"( stroke-dasharray="6 4")" : "");
}

void Canvas::dot(Position at, Colour colour, bool hollow) {
  body_ +=
      fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.3" stroke="{}" stroke-width="1.5" fill="{}"{}/>)"
                  "\n",
                  at.x, at.y, hex(colour), hollow ? "#fff" : hex(colour), hollow ? R"( class="paper")" : "");
}

void Canvas::box(Position corner, double width, double height, Colour colour) {
  body_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)"
                       "\n",
                       corner.x, corner.y, width, height, hex(colour));
}

std::string Canvas::finish(double height) const {
  return fmt::format(R"({7} xmlns="http://www.w3.org/2000/svg" role="img" width="{0}" height="{1}" )"
                     R"(viewBox="0 0 {0} {1}" font-family="Helvetica, Arial, sans-serif">
<title>{2}</title>
<style>{3}</style>
<rect class="paper rule" x=".5" y=".5" width="{4}" height="{5}" rx="8" fill="#fff" stroke="#dfe4ea"/>
{6}</svg>
)",
                     frame_.width, height, escape_xml(frame_.title + ". " + frame_.subtitle), dark_style,
                     frame_.width - 1, height - 1, body_, chart_signature);
}

double Canvas::width_of(std::string_view text, double size) { return 0.54 * size * length(text); }

}  // namespace trainer::report

#include "report/render/svg_canvas.hpp"

#include <fmt/format.h>

#include <array>

#include "report/records/text.hpp"
#include "report/render/xml.hpp"

namespace trainer::report {
namespace {

constexpr std::string_view dark_style =
    "@media screen and (prefers-color-scheme:dark){.trainer-chart .paper{fill:#14181f}"
    ".trainer-chart .rule{stroke:#2e3642}.trainer-chart text{fill:#9aa7b6}.trainer-chart "
    ".strong{fill:#e4e9f0}}";

/// The colours are mid-tones, which show on white and on black.
const char* hex_code(Colour colour) {
  constexpr std::array<const char*, colour_count> codes{"#2b7fd0", "#e58a17", "#1fa37c",
                                                        "#b56bb8", "#8b96a5", "#d1453b"};
  return codes.at(static_cast<std::size_t>(colour));
}

}  // namespace

SvgCanvas::SvgCanvas(ChartFrame frame) : frame_(std::move(frame)), legend_x_(frame_.width) {
  const auto fitted = [&](std::string_view line, double size) {
    return printable(line, static_cast<std::size_t>((frame_.width - 2 * margin) / (0.5 * size)));
  };
  text({margin, 28}, fitted(frame_.title, 15), {.size = 15, .bold = true});
  text({margin, 46}, fitted(frame_.subtitle, 12), {});
  top_ = 54;
}

CanvasPosition SvgCanvas::legend_entry(std::string_view name) {
  constexpr double sample = 28;
  const double width = sample + width_of(name) + 10;
  if (legend_x_ + width > frame_.width) {
    legend_x_ = margin;
    top_ += 19;
  }
  const CanvasPosition middle{legend_x_ + 11, top_ - 5};
  text({legend_x_ + sample, top_ - 1}, name, {});
  legend_x_ += width;
  return middle;
}

void SvgCanvas::text(CanvasPosition at, std::string_view text, Font font) {
  constexpr std::array anchors{"start", "middle", "end"};
  if (text.empty()) return;
  body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}" {}>{}</text>)"
                       "\n",
                       at.x, at.y, font.size, anchors.at(static_cast<std::size_t>(font.anchor)),
                       font.bold ? R"(class="strong" fill="#1b2430" font-weight="600")" : R"(fill="#5a6675")",
                       escape_xml(text));
}

void SvgCanvas::grid_line(CanvasPosition from, CanvasPosition to) {
  body_ += fmt::format(R"(<path class="rule" d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#e4e8ed"/>)"
                       "\n",
                       from.x, from.y, to.x, to.y);
}

void SvgCanvas::line(const std::vector<CanvasPosition>& points, Colour colour, double width, bool dashed) {
  std::string path;
  for (const auto& [x, y] : points) path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x, y);
  body_ += fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{}/>)"
                       "\n",
                       path, hex_code(colour), width, dashed ? R"( stroke-dasharray="6 4")" : "");
}

void SvgCanvas::dot(CanvasPosition at, Colour colour, bool hollow) {
  body_ += fmt::format(
      R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.3" stroke="{}" stroke-width="1.5" fill="{}"{}/>)"
      "\n",
      at.x, at.y, hex_code(colour), hollow ? "#fff" : hex_code(colour), hollow ? R"( class="paper")" : "");
}

void SvgCanvas::box(CanvasPosition corner, double width, double height, Colour colour) {
  body_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)"
                       "\n",
                       corner.x, corner.y, width, height, hex_code(colour));
}

std::string SvgCanvas::finish(double height) const {
  return fmt::format(R"({7} xmlns="http://www.w3.org/2000/svg" role="img" width="{0}" height="{1}" )"
                     R"(viewBox="0 0 {0} {1}" font-family="Helvetica, Arial, sans-serif">
<title>{2}</title>
<style>{3}</style>
<rect class="paper rule" x=".5" y=".5" width="{4}" height="{5}" rx="8" fill="#fff" stroke="#dfe4ea"/>
{6}</svg>
)",
                     frame_.width, height, escape_xml(frame_.title + ". " + frame_.subtitle), dark_style,
                     frame_.width - 1, height - 1, body_, svg_signature);
}

double SvgCanvas::width_of(std::string_view text, double size) { return 0.54 * size * utf8_length(text); }

}  // namespace trainer::report

#include <fmt/format.h>

#include <array>

#include "report/render/document.hpp"
#include "report/render/drawing.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

constexpr std::string_view dark_style =
    "@media screen and (prefers-color-scheme:dark){.trainer-chart .paper{fill:#14181f}"
    ".trainer-chart .rule{stroke:#2e3642}.trainer-chart text{fill:#9aa7b6}.trainer-chart "
    ".strong{fill:#e4e9f0}}";

std::string hex_code(Colour colour) { return fmt::format("#{:06x}", rgb_of(colour)); }

std::string svg_element(const shape::Text& label) {
  constexpr std::array anchors{"start", "middle", "end"};
  const auto& [at, text, font] = label;
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}" {}>{}</text>)", at.x,
                     at.y, font.size, anchors.at(static_cast<std::size_t>(font.anchor)),
                     font.bold ? R"(class="strong" fill="#1b2430" font-weight="600")" : R"(fill="#5a6675")",
                     escape_xml(text));
}

std::string svg_element(const shape::GridLine& line) {
  return fmt::format(R"(<path class="rule" d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#e4e8ed"/>)", line.from.x,
                     line.from.y, line.to.x, line.to.y);
}

std::string svg_element(const shape::Line& line) {
  std::string path;
  for (const auto& [x, y] : line.points)
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x, y);
  return fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{}/>)",
                     path, hex_code(line.colour), line.width,
                     line.dashed ? R"( stroke-dasharray="6 4")" : "");
}

std::string svg_element(const shape::Dot& dot) {
  const std::string place = fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}")", dot.at.x, dot.at.y);
  if (!dot.hollow) return fmt::format(R"({} r="{}" fill="{}"/>)", place, dot.radius, hex_code(dot.colour));
  constexpr double rim = 1.5;
  return fmt::format(R"({} r="{}" stroke="{}" stroke-width="{}" fill="#fff" class="paper"/>)", place,
                     dot.radius - rim / 2, hex_code(dot.colour), rim);
}

std::string svg_element(const shape::Box& box) {
  return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)",
                     box.corner.x, box.corner.y, box.width, box.height, hex_code(box.colour));
}

}  // namespace

std::string to_svg(const Drawing& drawing) {
  const ChartFrame& frame = drawing.frame;
  std::string body;
  const auto add_title = [&](double y, const std::string& text, Font font) {
    const double room = (frame.width - 2 * ChartFrame::margin) / (0.5 * font.size);
    if (!text.empty())
      body += svg_element({{ChartFrame::margin, y}, printable(text, static_cast<std::size_t>(room)), font}) +
              "\n";
  };
  add_title(28, frame.title, {.size = 15, .bold = true});
  add_title(46, frame.subtitle, {});
  for (const Shape& shape : drawing.shapes)
    body += std::visit([](const auto& one) { return svg_element(one); }, shape) + "\n";
  return fmt::format(R"({7} xmlns="http://www.w3.org/2000/svg" role="img" width="{0}" height="{1}" )"
                     R"(viewBox="0 0 {0} {1}" font-family="Helvetica, Arial, sans-serif">
<title>{2}</title>
<style>{3}</style>
<rect class="paper rule" x=".5" y=".5" width="{4}" height="{5}" rx="8" fill="#fff" stroke="#dfe4ea"/>
{6}</svg>
)",
                     frame.width, drawing.height, escape_xml(frame.title + ". " + frame.subtitle), dark_style,
                     frame.width - 1, drawing.height - 1, body, svg_signature);
}

}  // namespace trainer::report

// Writes a PDF of one page, in ASCII alone and with the fonts that every reader has.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>

#include "report/render/drawing.hpp"
#include "support/text_file.hpp"

namespace trainer::report {
namespace {

/// A chart's units are CSS pixels.
constexpr double points_per_unit = 0.75;

std::string pdf_colour(unsigned rgb) {
  return fmt::format("{:.3f} {:.3f} {:.3f}", (rgb >> 16) / 255.0, (rgb >> 8 & 0xff) / 255.0,
                     (rgb & 0xff) / 255.0);
}

/// Returns Helvetica's width as a share of its size. It is exact for numbers, and close enough to centre a
/// word.
double width_in_helvetica(unsigned char letter) {
  if (std::string_view(" ,.:;/fijlt()I").find(static_cast<char>(letter)) != std::string_view::npos)
    return 0.278;
  if (letter == 'r' || letter == '-') return 0.333;
  if (letter == '%' || letter == 'm' || letter == 'M') return 0.86;
  return std::isupper(letter) != 0 ? 0.7 : 0.556;
}

/// A letter that the standard fonts lack becomes a like one, or "?".
std::string in_western_letters(std::string_view text) {
  std::string letters;
  while (!text.empty()) {
    const std::size_t bytes = std::max(std::countl_one(static_cast<unsigned char>(text[0])), 1);
    const std::string_view letter = text.substr(0, bytes);
    letters += bytes == 1 ? std::string(letter)
                          : convert_encoding(letter, "UTF-8", "CP1252//TRANSLIT").value_or("?");
    text.remove_prefix(letter.size());
  }
  return letters;
}

std::string pdf_operators(const shape::Text& label) {
  const auto& [at, text, font] = label;
  double width = 0;
  std::string hex;
  for (const unsigned char letter : in_western_letters(text)) {
    width += font.size * width_in_helvetica(letter);
    hex += fmt::format("{:02x}", letter);
  }
  const double left = at.x - (font.anchor == Anchor::start    ? 0
                              : font.anchor == Anchor::middle ? width / 2
                                                              : width);
  // The page's y axis is flipped, so the text's is flipped back.
  return fmt::format("{} rg BT /{} {} Tf 1 0 0 -1 {:.1f} {:.1f} Tm <{}> Tj ET", pdf_colour(0x1b2430),
                     font.bold ? "Bold" : "Plain", font.size, left, at.y, hex);
}

std::string pdf_path(const std::vector<CanvasPosition>& points, unsigned rgb, double width,
                     const char* style) {
  std::string path;
  for (const auto& [x, y] : points) path += fmt::format("{:.1f} {:.1f} {} ", x, y, path.empty() ? 'm' : 'l');
  return fmt::format("q {} RG {} w 1 j {} {}S Q", pdf_colour(rgb), width, style, path);
}

std::string pdf_operators(const shape::GridLine& line) {
  return pdf_path({line.from, line.to}, 0xe4e8ed, 1, "");
}

std::string pdf_operators(const shape::Line& line) {
  return pdf_path(line.points, rgb_of(line.colour), line.width, line.dashed ? "[6 4] 0 d" : "");
}

/// A line of no length with round ends is a disc.
std::string pdf_operators(const shape::Dot& dot) {
  const auto disc = [&](unsigned rgb, double radius) {
    return pdf_path({dot.at, dot.at}, rgb, 2 * radius, "1 J");
  };
  return disc(rgb_of(dot.colour), dot.radius) + (dot.hollow ? " " + disc(0xffffff, dot.radius - 1.5) : "");
}

std::string pdf_operators(const shape::Box& box) {
  return fmt::format("{} rg {:.1f} {:.1f} {:.1f} {:.1f} re f", pdf_colour(rgb_of(box.colour)), box.corner.x,
                     box.corner.y, box.width, box.height);
}

}  // namespace

std::string to_pdf(const Drawing& drawing) {
  std::string contents =
      fmt::format("{0} 0 0 -{0} 0 {1} cm\n", points_per_unit, points_per_unit * drawing.height);
  for (const Shape& shape : drawing.shapes)
    contents += std::visit([](const auto& one) { return pdf_operators(one); }, shape) + "\n";
  const auto font = [](const char* name) {
    return fmt::format("<< /Type /Font /Subtype /Type1 /BaseFont /{} /Encoding /WinAnsiEncoding >>", name);
  };
  const std::array<std::string, 6> objects{
      "<< /Type /Catalog /Pages 2 0 R >>",
      "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
      fmt::format("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {} {}] /Contents 4 0 R "
                  "/Resources << /Font << /Plain 5 0 R /Bold 6 0 R >> >> >>",
                  points_per_unit * drawing.frame.width,
                  points_per_unit * (drawing.height - ChartFrame::titles_height)),
      fmt::format("<< /Length {} >>\nstream\n{}\nendstream", contents.size(), contents),
      font("Helvetica"),
      font("Helvetica-Bold")};

  std::string file = std::string(pdf_signature) + "\n";
  std::string offsets = "0000000000 65535 f \n";
  for (std::size_t i = 0; i < objects.size(); ++i) {
    offsets += fmt::format("{:010} 00000 n \n", file.size());
    file += fmt::format("{} 0 obj\n{}\nendobj\n", i + 1, objects[i]);
  }
  return file + fmt::format("xref\n0 {0}\n{1}trailer\n<< /Size {0} /Root 1 0 R >>\nstartxref\n{2}\n%%EOF\n",
                            objects.size() + 1, offsets, file.size());
}

}  // namespace trainer::report

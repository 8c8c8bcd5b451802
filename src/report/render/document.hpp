#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "report/analysis/findings.hpp"
#include "support/text.hpp"

// These types describe a report in no particular format. Every string but a figure's `svg` and `pdf` is plain
// text, which the renderers escape, so no code that composes a report has to.

namespace trainer::report {

struct Heading {
  int level = 2;
  std::string text;
};

struct Paragraph {
  std::string text;
};

struct Table {
  enum Align { left, right };
  struct Column {
    std::string title;
    Align align = right;
  };
  struct Cell {
    Cell(std::string text, Tone tone = Tone::plain) : text(std::move(text)), tone(tone) {}
    std::string text;
    Tone tone;
  };
  struct Row {
    std::vector<Cell> cells;
    Tone tone = Tone::plain;
  };

  std::vector<Column> columns;
  std::vector<Row> rows;
  std::string collapsed_title;  ///< If set, the page shows only this until it is clicked.
};

struct Figure {
  std::string name;  ///< This is the name of its files, without the extension.
  std::string title;
  std::string svg;
  std::string pdf;
};
/// The figures of one block are shown side by side.
using Figures = std::vector<Figure>;

struct Picture {
  std::string url;  ///< It holds the image itself. Only the page shows it.
  std::string title;
  std::string caption;
};
using Gallery = std::vector<Picture>;

using DocumentBlock = std::variant<Heading, Paragraph, Findings, Highlights, Table, Figures, Gallery>;
using Document = std::vector<DocumentBlock>;

/// Every page starts with this text, which tells the report's files from a user's.
constexpr std::string_view html_signature = "<!DOCTYPE html>\n<html lang=\"en\" class=\"scaling-report\">";

/// Returns one page that needs no other file and runs no script. The first block must be its heading.
std::string to_html(const Document& document);
/// Refers to each figure by its file's name.
std::string to_markdown(const Document& document);
/// Returns plain text for a terminal or a job's log.
std::string to_text(const Document& document);

/// Every table starts with this text, which tells the report's files from a user's.
constexpr std::string_view latex_signature = "% Written by scaling-report.";

/// Returns a table environment for \input, which needs no package.
std::string to_latex(const Table& table, const std::string& caption);

/// Makes `text` safe as the content of an element, or of an attribute in double quotes.
inline std::string escape_xml(std::string_view text) {
  return replace_all(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace trainer::report

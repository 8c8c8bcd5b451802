#pragma once

#include <string>
#include <variant>
#include <vector>

// A report apart from its format. Every string but a figure's `svg` is plain text, which the renderers
// escape, so no code that composes a report has to.

namespace trainer::report {

enum class Tone { plain, muted, good, warning, bad };

struct Heading {
  int level = 2;
  std::string text;
};

struct Paragraph {
  std::string text;
};

struct Finding {
  std::string lead;
  std::string text;
  Tone tone = Tone::plain;
};
using Findings = std::vector<Finding>;

/// A figure that the findings also give in words; only the page shows it.
struct Highlight {
  std::string value;
  std::string label;
};
using Highlights = std::vector<Highlight>;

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
  std::string folded_as;  ///< If set, the page shows only this until it is clicked.
};

struct Figure {
  std::string file;
  std::string title;
  std::string svg;
};
/// Side by side.
using Figures = std::vector<Figure>;

using Block = std::variant<Heading, Paragraph, Findings, Highlights, Table, Figures>;
using Document = std::vector<Block>;

/// One page that needs no other file and runs no script.
std::string to_html(const Document& document);
/// Refers to each figure by its file's name.
std::string to_markdown(const Document& document);
/// For a terminal or a job's log.
std::string to_text(const Document& document);

}  // namespace trainer::report

// Renders Markdown, and the plain text for a terminal, which is the same layout with no markup.

#include <algorithm>

#include "report/render/document.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

std::string escape_markdown(std::string_view text) {
  constexpr std::string_view markup = "\\`*_[]|#~$";
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool starts_link = text.substr(i).starts_with("://") || (text[i] == '.' && result.ends_with("www"));
    if (starts_link || markup.find(text[i]) != std::string_view::npos) result += '\\';
    result += text[i];
  }
  return escape_xml(result);
}

struct TextRenderer {
  std::string escape(const std::string& text) const { return markdown ? escape_markdown(text) : text; }

  std::string operator()(const Heading& heading) const {
    return (markdown ? std::string(heading.level, '#') + " " : "") + escape(heading.text) + "\n";
  }

  std::string operator()(const Paragraph& paragraph) const {
    std::string text = escape(paragraph.text);
    // These start a list or a block of code only at the start of a line.
    const std::size_t first = text.find_first_not_of("0123456789");
    if (markdown && first != std::string::npos &&
        std::string_view("-+.)").find(text[first]) != std::string::npos) {
      text.insert(first, "\\");
    }
    return text.erase(0, text.find_first_not_of(' ')) + "\n";
  }

  std::string operator()(const Findings& findings) const {
    const char* bold = markdown ? "**" : "";
    std::string text;
    for (const Finding& finding : findings) {
      text += "- " + (bold + escape(finding.lead)) + bold + " " + escape(finding.text) + "\n";
    }
    return text;
  }

  std::string operator()(const Highlights&) const { return {}; }

  std::string operator()(const Figures& figures) const {
    std::string text;
    for (const Figure& figure : figures) text += "![" + escape(figure.title) + "](" + figure.name + ".svg)\n";
    return text;
  }

  std::string operator()(const Gallery& gallery) const {
    Findings captions;
    for (const Picture& picture : gallery) captions.push_back({picture.title, picture.caption});
    return (*this)(captions);
  }

  std::string operator()(const Table& table) const {
    TextRows lines(2);
    std::string alignments;
    for (const Table::Column& column : table.columns) {
      lines[0].push_back(escape(column.title));
      lines[1].emplace_back("---");
      alignments += column.align == Table::right ? 'r' : 'l';
    }
    for (const Table::Row& row : table.rows) {
      lines.emplace_back();
      for (const Table::Cell& cell : row.cells) lines.back().push_back(escape(cell.text));
    }
    lines = pad_cells(std::move(lines), alignments);
    for (std::size_t i = 0; i < alignments.size(); ++i) {
      std::ranges::fill(lines[1][i], '-');
      if (markdown && alignments[i] == 'r') lines[1][i].back() = ':';
    }

    std::string text;
    for (const std::vector<std::string>& line : lines) {
      const std::string row = markdown ? "| " + join(line, " | ") + " |" : join(line, "  ");
      text += row.substr(0, row.find_last_not_of(' ') + 1) + "\n";
    }
    return text;
  }

  bool markdown;
};

std::string render_text(const Document& document, TextRenderer renderer) {
  std::vector<std::string> blocks;
  for (const DocumentBlock& block : document) blocks.push_back(std::visit(renderer, block));
  return join(blocks, "\n");
}

}  // namespace

std::string to_markdown(const Document& document) { return render_text(document, {.markdown = true}); }
std::string to_text(const Document& document) { return render_text(document, {.markdown = false}); }

}  // namespace trainer::report

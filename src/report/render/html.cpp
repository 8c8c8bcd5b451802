#include <fmt/format.h>

#include "report/render/document.hpp"
#include "support/enum_names.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

constexpr std::string_view html_head = R"(
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
:root { --paper: #fff; --ink: #1b2430; --soft: #5a6675; --rule: #dfe4ea; --tint: #f4f7fa;
        --accent: #1668b8; --good: #17784a; --warning: #a85a00; --bad: #c0262d; color-scheme: light dark }
@media screen and (prefers-color-scheme: dark) {
  :root { --paper: #14181f; --ink: #e4e9f0; --soft: #9aa7b6; --rule: #2e3642; --tint: #1c222b;
          --accent: #62aef5; --good: #56c792; --warning: #f0ab4a; --bad: #ff7b7b }
}
body { max-width: 920px; margin: 0 auto; padding: 40px 20px 64px; background: var(--paper); color: var(--ink);
       font: 15px/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; overflow-wrap: break-word }
h1 { margin: 0; font-size: 30px; letter-spacing: -.02em }
h2 { margin: 40px 0 8px; padding-bottom: 6px; border-bottom: 2px solid var(--ink); font-size: 20px }
h3 { margin: 26px 0 6px; font-size: 16px }
p { margin: 6px 0; color: var(--soft); font-size: 14px }
ul { margin: 14px 0; padding: 0; list-style: none }
li { margin: 9px 0; padding-left: 12px; border-left: 3px solid var(--tone, var(--accent)) }
.good { --tone: var(--good) } .warning { --tone: var(--warning) } .bad { --tone: var(--bad) }
.muted { --tone: var(--soft) }
.highlights { display: flex; flex-wrap: wrap; gap: 12px; margin: 18px 0 }
.highlights div { flex: 1 1 150px; padding: 12px 16px; border-radius: 8px; background: var(--tint);
                  color: var(--soft); font-size: 13px }
.highlights b { display: block; color: var(--accent); font-size: 26px; line-height: 1.25 }
.figures { display: flex; flex-wrap: wrap; gap: 16px; margin: 16px 0 }
.figures svg[width="452"] { max-width: 452px }
.figures svg { flex: 1 1 340px; min-width: 0; width: 0; height: auto }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, 128px); gap: 16px; margin: 16px 0 }
.gallery figure { margin: 0; color: var(--soft); font-size: 12px; overflow-wrap: anywhere; break-inside: avoid }
.gallery img { display: block; border-radius: 4px } .gallery b { color: var(--ink) }
.table { margin: 14px 0; overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 5px 6px; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top }
th { border-bottom-color: var(--ink); vertical-align: bottom; line-height: 1.25 }
td { color: var(--tone, inherit) } td.warning, td.bad, tr.good td { font-weight: 600 }
td.long { overflow-wrap: anywhere; min-width: 12em }
.right { text-align: right } td.right, td.short { white-space: nowrap }
summary { margin-top: 14px; color: var(--accent); cursor: pointer }
@media print {
  body { padding: 0; zoom: .85; print-color-adjust: exact }
  h2, h3 { break-after: avoid } tr, li, .figures { break-inside: avoid }
}
</style>
)";

const char* class_of(Tone tone) { return tone == Tone::plain ? "" : trainer::name_of(tone); }

/// `html` is not escaped, so it must already be markup.
std::string element(std::string_view tag, std::string_view classes, std::string_view html) {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, classes.empty() ? "" : fmt::format(R"( class="{}")", classes),
                     html);
}

std::string render_html(const Heading& heading) {
  return element(fmt::format("h{}", heading.level), "", escape_xml(heading.text));
}

std::string render_html(const Paragraph& paragraph) { return element("p", "", escape_xml(paragraph.text)); }

std::string render_html(const Findings& findings) {
  std::string items;
  for (const auto& [lead, text, tone] : findings) {
    items +=
        "\n" + element("li", class_of(tone), element("b", "", escape_xml(lead)) + " " + escape_xml(text));
  }
  return element("ul", "", items);
}

std::string render_html(const Highlights& highlights) {
  std::string tiles;
  for (const auto& [value, label] : highlights) {
    tiles += element("div", "", element("b", "", escape_xml(value)) + " " + escape_xml(label));
  }
  return element("div", "highlights", tiles);
}

std::string render_html(const Table& table) {
  std::string titles;
  for (const auto& [title, align] : table.columns) {
    titles += element("th", align == Table::right ? "right" : "", escape_xml(title));
  }
  std::string rows;
  for (const Table::Row& row : table.rows) {
    std::string cells;
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const Table::Cell& cell = row.cells[i];
      const char* width_class = table.columns[i].align == Table::right ? "right"
                                : utf8_length(cell.text) > 36          ? "long"
                                                                       : "short";
      cells += element("td", join({width_class, class_of(cell.tone)}, " "), escape_xml(cell.text));
    }
    rows += "\n" + element("tr", class_of(row.tone), cells);
  }
  const std::string body = element("thead", "", element("tr", "", titles)) + element("tbody", "", rows);
  std::string html = element("div", "table", element("table", "", body));
  if (table.collapsed_title.empty()) return html;
  return element("details", "", element("summary", "", escape_xml(table.collapsed_title)) + html);
}

std::string render_html(const Figures& figures) {
  std::string drawings;
  for (const Figure& figure : figures) drawings += figure.svg;
  return element("div", "figures", drawings);
}

std::string render_html(const Gallery& gallery) {
  std::string pictures;
  for (const auto& [url, title, caption] : gallery) {
    const std::string text = element("b", "", escape_xml(title)) + " " + escape_xml(caption);
    pictures += "\n" + element("figure", "",
                               fmt::format(R"(<img src="{}" alt="">)", escape_xml(url)) +
                                   element("figcaption", "", text));
  }
  return element("div", "gallery", pictures);
}

}  // namespace

std::string to_html(const Document& document) {
  std::string html = fmt::format("{}{}{}\n</head>\n<body>\n", html_signature, html_head,
                                 element("title", "", escape_xml(std::get<Heading>(document.at(0)).text)));
  for (const DocumentBlock& block : document)
    html += std::visit([](const auto& part) { return render_html(part); }, block) + "\n";
  return html + "</body>\n</html>\n";
}

}  // namespace trainer::report

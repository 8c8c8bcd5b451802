#include "report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "report/render/document.hpp"
#include "report/render/figures.hpp"
#include "report/render/outputs.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

void add_figure_files(const Figures& figures, RenderedReport& report) {
  for (const Figure& figure : figures) {
    report.files[figure.name + ".svg"] = figure.svg;
    report.files[figure.name + ".pdf"] = figure.pdf;
  }
}

/// Returns the names of the files that only some reports have.
std::vector<std::string> optional_files() {
  constexpr std::array plots{"throughput", "speedup",  "efficiency", "phases", "plan",
                             "loss",       "accuracy", "energy",     "screen", "links",
                             "burn-in",    "compare",  "ratios",     "history"};
  std::vector<std::string> names{"proposal.html", "training.csv"};
  for (std::size_t i = 0; i < max_plotted; ++i) {
    names.push_back("scaling" + file_suffix(i) + ".tex");
    for (const char* plot : plots) {
      for (const char* extension : {".svg", ".pdf"}) names.push_back(plot + file_suffix(i) + extension);
    }
  }
  return names;
}

/// Tells by its contents whether a report of any release wrote the file.
bool is_from_a_report(const fs::path& file) {
  if (!fs::is_regular_file(file)) return false;
  if (file.extension() == ".md") {
    constexpr std::size_t most_bytes = 256 << 20;
    const std::string text = read_file_start(file, most_bytes);
    return text.find("\n## Provenance\n\nMade from ") != std::string::npos &&
           text.find(throughput_definition) != std::string::npos;
  }
  constexpr std::string_view first_html_signature = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Scaling report</title>)";
  constexpr std::array signatures{svg_signature,         pdf_signature,         latex_signature,
                                  html_signature,        first_html_signature,  summary_signature,
                                  scaling_csv_signature, training_csv_signature};
  const std::string start = read_file_start(file, 512);
  return std::ranges::any_of(signatures, [&](std::string_view text) { return start.starts_with(text); });
}

}  // namespace

RenderedReport make_report(const RecordSet& records, const Request& request) {
  const Analysis analysis(records, request);
  const ReportPage page = lay_out_report(analysis);
  std::vector<Curve> curves;
  curves.reserve(analysis.curves.size());
  for (const CurveAnalysis& analysed : analysis.curves) curves.push_back(analysed.curve);

  RenderedReport report{.files = {{"report.html", to_html(page.whole)},
                                  {"report.md", to_markdown(page.whole)},
                                  {"scaling.csv", to_csv(curves, records.runs)},
                                  {"summary.json", to_summary_json(analysis)}},
                        .summary = to_text(page.summary)};
  for (const DocumentBlock& block : page.whole) {
    if (const auto* figures = std::get_if<Figures>(&block)) add_figure_files(*figures, report);
  }
  if (!report.files.contains("throughput.svg") && !records.runs.empty())
    add_figure_files(curves.empty() ? empty_throughput_figure() : throughput_figure(curves[0], ""), report);
  if (!analysis.trainings.empty()) report.files["training.csv"] = to_csv(analysis.trainings);
  if (!curves.empty()) report.files["proposal.html"] = to_html(proposal_page(analysis));
  for (std::size_t i = 0; i < std::min(curves.size(), max_plotted); ++i)
    report.files["scaling" + file_suffix(i) + ".tex"] = proposal_latex(curves[i]);
  return report;
}

void write_report(const RenderedReport& report, const fs::path& folder) {
  for (const auto& [name, contents] : report.files) {
    if (const fs::path file = folder / name; fs::exists(file) && !is_from_a_report(file)) {
      throw InputError(fmt::format(
          "{} is not from a report, and would be replaced; move it, or give another -o", file.string()));
    }
  }
  for (const auto& [name, contents] : report.files) write_file(folder / name, contents);
  for (const std::string& name : optional_files()) {
    if (!report.files.contains(name) && is_from_a_report(folder / name)) fs::remove(folder / name);
  }
}

}  // namespace trainer::report

#include "report/report.hpp"

#include <algorithm>
#include <array>

#include "report/render/document.hpp"
#include "report/render/figures.hpp"
#include "report/render/outputs.hpp"
#include "support/files.hpp"

namespace trainer::report {
namespace {

void add_figure_files(const Figures& figures, RenderedReport& report) {
  for (const Figure& figure : figures) {
    report.files[figure.name + ".svg"] = figure.svg;
    report.files[figure.name + ".pdf"] = figure.pdf;
  }
}

/// A user's copy has another name, and a user's own file has other first bytes.
bool is_from_a_report(const std::filesystem::directory_entry& entry) {
  constexpr std::array stems{"throughput", "speedup", "efficiency", "phases",   "plan",    "loss",
                             "accuracy",   "energy",  "screen",     "links",    "burn-in", "compare",
                             "ratios",     "history", "scaling",    "proposal", "training"};
  const std::string name = entry.path().stem();
  const bool has_own_name = std::ranges::any_of(stems, [&](std::string_view stem) {
    return name.starts_with(stem) && name.size() <= stem.size() + 3 &&
           name.find_first_not_of("-0123456789", stem.size()) == std::string::npos;
  });
  if (!has_own_name || !entry.is_regular_file()) return false;
  const std::map<std::string, std::string_view> signatures{{".svg", svg_signature},
                                                           {".pdf", pdf_signature},
                                                           {".tex", latex_signature},
                                                           {".html", html_signature},
                                                           {".csv", training_csv_signature}};
  const auto signature = signatures.find(entry.path().extension());
  return signature != signatures.end() && MappedFile(entry).text().starts_with(signature->second);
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

void write_report(const RenderedReport& report, const std::filesystem::path& folder) {
  for (const auto& [name, contents] : report.files) write_file(folder / name, contents);
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    if (!report.files.contains(entry.path().filename()) && is_from_a_report(entry))
      std::filesystem::remove(entry);
  }
}

}  // namespace trainer::report

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "report/options.hpp"
#include "report/report.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

void print_message(std::string_view kind, std::string_view message) {
  std::cerr << "scaling-report: " << kind << ": " << printable(message, 4000) << '\n';
}

RecordSet load_and_warn(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded,
                        const std::string& set) {
  RecordSet records = load_records(paths, excluded, set);
  for (const SkippedFile& skipped : records.skipped)
    print_message("warning", fmt::format("skipped {}: {}", skipped.file, skipped.reason));
  return records;
}

RecordSet read_records(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded,
                       const std::string& set = {}) {
  RecordSet records = load_and_warn(paths, excluded, set);
  if (records.all_runs().empty() && records.acceptances.empty() && records.evaluations.empty()) {
    throw InputError(
        fmt::format("no run record in {}{}; name the folder that trainer's --results-dir pointed at",
                    paths.front().string(), paths.size() > 1 ? " or the other paths" : ""));
  }
  return records;
}

/// Whatever the plain paths hold outside the named sets is the first set. `names` gets all sets' names.
RecordSet read_sets(const ReportOptions& options, std::vector<std::string>& names) {
  std::vector<fs::path> named_paths;
  named_paths.reserve(options.compared.size());
  for (const NamedSet& set : options.compared) named_paths.push_back(set.path);
  RecordSet records;
  if (!options.paths.empty()) {
    std::string name = printable(fs::weakly_canonical(options.paths.front()).filename().string());
    while (name.empty() || std::ranges::count(options.compared, name, &NamedSet::name) > 0) name += "/";
    records = load_and_warn(options.paths, named_paths, name);
    if (!records.all_runs().empty()) names.push_back(name);
  }
  for (const NamedSet& set : options.compared) {
    records.merge(read_records({set.path}, named_paths, set.name));
    names.push_back(set.name);
  }
  return records;
}

ExitCode run(const ReportOptions& options) {
  Request request{.goal = options.goal, .title = options.title};
  if (options.history) request.history_tolerance = options.tolerance.value_or(default_tolerance);
  std::vector<fs::path> baseline;
  if (options.baseline) baseline.push_back(*options.baseline);
  const RecordSet records = options.compared.empty() ? read_records(options.paths, baseline)
                                                     : read_sets(options, request.compared_sets);
  if (options.baseline)
    request.regression = check_regression(read_records(baseline, options.paths), records, options.tolerance);

  const fs::path folder = options.output.empty() ? "." : options.output;
  require_writable(folder / "report.html", "-o");
  const RenderedReport report = make_report(records, request);
  write_report(report, folder);
  print_line(fmt::format("{}\nReport: {}", report.summary, printable((folder / "report.html").string())));
  if (!request.regression || request.regression->passed()) return ExitCode::done;
  if (!request.regression->failed()) {
    throw InputError(
        "too few runs to tell whether the unclear points are slower or only noisy; repeat them, or give "
        "--tolerance");
  }
  print_message("error", "regression against the baseline; the report names the points");
  return ExitCode::failed;
}

}  // namespace
}  // namespace trainer::report

int main(int argc, char** argv) {
  using namespace trainer;
  guard_standard_streams();
  try {
    const std::optional<report::ReportOptions> options = report::parse_options({argv + 1, argv + argc});
    return static_cast<int>(options ? report::run(*options) : ExitCode::done);
  } catch (const Error& error) {
    report::print_message("error", error.what());
    return static_cast<int>(error.code());
  } catch (const std::exception& error) {
    report::print_message("error", error.what());
    return static_cast<int>(ExitCode::failed);
  }
}

#include <fmt/format.h>

#include <iostream>

#include "config/flag_parser.hpp"
#include "config/syntax.hpp"
#include "report/analysis/number_format.hpp"
#include "report/records/text.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"
#include "support/standard_streams.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

struct ReportOptions {
  std::vector<fs::path> paths;
  fs::path output = "report";
  std::optional<fs::path> baseline;
  std::optional<std::string> tolerance;
  std::optional<SizingGoal> goal;  ///< It is set once any of its flags is given.
};

constexpr const char* default_tolerance = "5%";

template <typename Number>
Number parse_goal_number(const std::string& text, syntax::Limits limits) {
  if (const std::optional<Number> number = syntax::parse_number<Number>(text, limits)) return *number;
  throw InputError("--epochs, --images and --hours take positive numbers");
}

void add_sizing_flags(FlagParser& parser, std::optional<SizingGoal>& goal) {
  const std::string title = "How many nodes or GPUs does a job need?";
  const SizingGoal defaults;
  const auto given_goal = [&goal]() -> SizingGoal& { return goal ? *goal : goal.emplace(); };
  constexpr syntax::Limits positive{1, 1e18};
  parser.add_action(title, "--epochs", "N", fmt::format("Epochs of the job to size [{}]", defaults.epochs),
                    [=](const std::string& text, Source) {
                      given_goal().epochs = parse_goal_number<long>(text, positive);
                    });
  parser.add_action(
      title, "--images", "N", "Images in an epoch of the job to size [the data set's, else ImageNet-1k's]",
      [=](const std::string& text, Source) {
        // An empty value, as from an unset shell variable, stands for the default.
        given_goal().images =
            text.empty() ? std::nullopt : std::optional(parse_goal_number<long>(text, positive));
      });
  parser.add_action(title, "--hours", "X",
                    fmt::format("Hours that the job to size may take [{}]", defaults.hours),
                    [=](const std::string& text, Source) {
                      given_goal().hours = parse_goal_number<double>(text, {1e-6, 1e9});
                    });
}

/// Prints the help and returns nothing if --help is among the arguments.
std::optional<ReportOptions> parse_options(const std::vector<std::string>& arguments) {
  ReportOptions options;
  FlagParser parser(
      "scaling-report", "Turns trainer's run records into report.html, report.md, scaling.csv and SVG plots.",
      "Exit codes: 0 done; 1 a regression against --baseline, or a failure; 2 bad usage or no records.");
  parser.add_repeated_positional(
      "PATH", "Run records, or folders to search for *.json",
      [&](const std::string& text, Source) { options.paths.emplace_back(expand_home(text)); });
  parser.add_action("Options", "-o,--output", "DIR",
                    fmt::format("Folder for the report's files [{}]", options.output.string()),
                    [&](const std::string& text, Source) { options.output = expand_home(text); });
  parser.add_action("Options", "--baseline", "PATH",
                    "Earlier records to compare with; exit 1 if a point is now slower, missing or failed",
                    [&](const std::string& text, Source) { options.baseline = expand_home(text); });
  parser.add_action(
      "Options", "--tolerance", "SHARE",
      fmt::format("How much slower than in --baseline a point may be, as 5% or 0.05 [{}]", default_tolerance),
      [&](const std::string& text, Source) { options.tolerance = text; });
  add_sizing_flags(parser, options.goal);
  if (!parser.parse(arguments)) {
    print_line(parser.help());
    return std::nullopt;
  }
  if (options.tolerance && !options.baseline)
    throw InputError("--tolerance requires --baseline; see scaling-report --help");
  // An unset shell variable must not turn the regression check off.
  if (options.baseline && options.baseline->empty())
    throw InputError("--baseline is empty; name a folder of records");
  return options;
}

void print_message(std::string_view kind, std::string_view message) {
  std::cerr << "scaling-report: " << kind << ": " << printable(message, 4000) << '\n';
}

RecordSet read_records(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded) {
  RecordSet records = load_records(paths, excluded);
  for (const auto& [file, reason] : records.skipped)
    print_message("warning", fmt::format("skipped {}: {}", file, reason));
  if (records.runs.empty() && !records.allreduce_runs.empty()) {
    throw InputError(
        "there are only records of trainer allreduce; add one of trainer bench or train to project from");
  }
  if (records.runs.empty()) {
    throw InputError(
        fmt::format("no run record in {}{}; name the folder that trainer's --results-dir pointed at",
                    paths.front().string(), paths.size() > 1 ? " or the other paths" : ""));
  }
  return records;
}

ExitCode run(const ReportOptions& options) {
  const double tolerance = parse_tolerance(options.tolerance.value_or(default_tolerance));
  std::vector<fs::path> baseline;
  if (options.baseline) baseline.push_back(*options.baseline);
  const RecordSet records = read_records(options.paths, baseline);
  std::optional<RegressionCheck> regression;
  if (options.baseline)
    regression = check_regression(read_records(baseline, options.paths).runs, records.runs, tolerance);

  const fs::path folder = options.output.empty() ? "." : options.output;
  require_writable(folder / "report.html", "-o");
  const RenderedReport report = make_report(records, options.goal, regression);
  write_report(report, folder);
  print_line(fmt::format("{}\nReport: {}", report.summary, printable((folder / "report.html").string())));
  if (!regression || regression->passed()) return ExitCode::done;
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

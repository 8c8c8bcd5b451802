#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "report/report.hpp"
#include "report/text.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

struct Options {
  std::vector<fs::path> paths;
  fs::path output = "report";
  std::optional<fs::path> baseline;
  std::string tolerance = "5%";
  std::optional<Goal> goal;
};

/// Nothing if only help was asked for.
std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  Goal goal;
  CLI::App app("Turns trainer's run records into report.html, report.md, scaling.csv and SVG plots.",
               "scaling-report");
  app.footer(
      "Exit codes: 0 done; 1 a regression against --baseline, or a failure; 2 bad usage or no records.");
  app.add_option("PATH", options.paths, "Run records, or folders to search for *.json")->required();
  app.add_option("-o,--output", options.output, "The folder to write to")->capture_default_str();
  CLI::Option* baseline = app.add_option(
      "--baseline", options.baseline, "Earlier records: exit 1 if a point is now slower, missing or failed");
  app.add_option("--tolerance", options.tolerance, "How much slower a point may be")
      ->capture_default_str()
      ->needs(baseline);

  const std::string sizing = "How many nodes or GPUs does a job need?";
  app.add_option("--epochs", goal.epochs, "Its epochs")->capture_default_str()->group(sizing);
  app.add_option("--images", goal.images, "Images an epoch (default: the data set's, else ImageNet-1k's)")
      ->group(sizing);
  app.add_option("--hours", goal.hours, "The time it may take")->capture_default_str()->group(sizing);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see scaling-report --help", error.what()));
  }
  if (goal.epochs < 1 || goal.images.value_or(1) < 1 || !(goal.hours >= 1e-6 && goal.hours <= 1e9)) {
    throw InputError("--epochs, --images and --hours take positive numbers");
  }
  if (app.count("--epochs") + app.count("--images") + app.count("--hours") > 0) options.goal = goal;
  // An unset shell variable must not turn an acceptance test off.
  if (baseline->count() > 0 && !options.baseline)
    throw InputError("--baseline is empty; name a folder of records");
  return options;
}

void complain(std::string_view kind, std::string_view message) {
  std::cerr << "scaling-report: " << kind << ": " << printable(message, 4000) << '\n';
}

Collection read_records(const std::vector<fs::path>& paths, const std::vector<fs::path>& elsewhere) {
  Collection collection = collect(paths, elsewhere);
  for (const auto& [file, reason] : collection.skipped)
    complain("warning", fmt::format("skipped {}: {}", file, reason));
  if (collection.runs.empty() && !collection.allreduces.empty()) {
    throw InputError(
        "there are only records of trainer allreduce; add one of trainer bench or train to project from");
  }
  if (collection.runs.empty()) {
    throw InputError(
        fmt::format("no run record in {}{}; name the folder that trainer's --results-dir pointed at",
                    paths.front().string(), paths.size() > 1 ? " or the other paths" : ""));
  }
  return collection;
}

ExitCode run(const Options& options) {
  const double tolerance = parse_tolerance(options.tolerance);
  std::vector<fs::path> baseline;
  if (options.baseline) baseline.push_back(*options.baseline);
  const Collection collection = read_records(options.paths, baseline);
  std::optional<Acceptance> acceptance;
  if (options.baseline)
    acceptance = compare(read_records(baseline, options.paths).runs, collection.runs, tolerance);

  const fs::path folder = options.output.empty() ? "." : options.output;
  require_writable(folder / "report.html", "-o");
  const Report report = make_report(collection, options.goal, acceptance);
  write_report(report, folder);
  print_line(fmt::format("{}\nReport: {}", report.summary, printable((folder / "report.html").string())));
  if (!acceptance || acceptance->passed()) return ExitCode::done;
  complain("error", "regression against the baseline; the report names the points");
  return ExitCode::failed;
}

}  // namespace
}  // namespace trainer::report

int main(int argc, char** argv) {
  using namespace trainer;
  try {
    const std::optional<report::Options> options = report::parse_options(argc, argv);
    return static_cast<int>(options ? report::run(*options) : ExitCode::done);
  } catch (const Error& error) {
    report::complain("error", error.what());
    return static_cast<int>(error.code());
  } catch (const std::exception& error) {
    report::complain("error", error.what());
    return static_cast<int>(ExitCode::failed);
  }
}

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "config/flag_parser.hpp"
#include "config/syntax.hpp"
#include "report/analysis/number_format.hpp"
#include "report/report.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"
#include "support/standard_streams.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

struct NamedSet {
  std::string name;
  fs::path path;
};

struct ReportOptions {
  std::vector<fs::path> paths;
  fs::path output = "report";
  std::optional<fs::path> baseline;
  std::optional<std::string> tolerance;
  std::vector<NamedSet> compared;
  bool history = false;
  std::string title;
  std::optional<SizingGoal> goal;  ///< It is set once any of its flags is given.
};

constexpr const char* default_tolerance = "5%";

template <typename Number>
Number parse_goal_number(const std::string& text, syntax::Limits limits) {
  if (const std::optional<Number> number = syntax::parse_number<Number>(text, limits)) return *number;
  throw InputError("--epochs, --images, --hours and --runs take positive numbers");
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
      title, "--images", "N",
      "Images in an epoch of the job to size [the data set's, else ImageNet-1k's or Tiny ImageNet's]",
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
  parser.add_action(
      title, "--runs", "N", fmt::format("Runs of that job to budget for [{}]", defaults.runs),
      [=](const std::string& text, Source) { given_goal().runs = parse_goal_number<long>(text, {1, 1e9}); });
  parser.add_action(title, "--margin", "SHARE",
                    fmt::format("What the budget adds for start-up, validation and failures [{:g}%]",
                                100 * defaults.margin),
                    [=](const std::string& text, Source) {
                      const std::optional<double> margin = syntax::parse_fraction(text);
                      if (!margin)
                        syntax::refuse("--margin", text, "give a share up to 100%, such as 20% or 0.2");
                      given_goal().margin = *margin;
                    });
}

void add_compared_set(const std::string& text, std::vector<NamedSet>& sets) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
    syntax::refuse("--compare", text, "give NAME=DIR, such as bf16=results/bf16");
  const std::string name = printable(text.substr(0, equals));
  if (std::ranges::count(sets, name, &NamedSet::name) > 0)
    syntax::refuse("--compare", text, "give each set a name of its own");
  sets.push_back({name, expand_home(text.substr(equals + 1))});
}

/// One --compare may be followed by several sets, which then arrive as paths.
void move_sets_out_of_paths(ReportOptions& options) {
  std::erase_if(options.paths, [&](const fs::path& path) {
    std::error_code missing;
    if (path.string().find('=') == std::string::npos || fs::exists(path, missing)) return false;
    add_compared_set(path, options.compared);
    return true;
  });
}

void check_options(const ReportOptions& options) {
  if (options.paths.empty() && options.compared.empty())
    throw InputError("PATH is required; see scaling-report --help");
  if (options.paths.empty() && options.compared.size() == 1)
    throw InputError("--compare needs a second set; give another NAME=DIR, or a PATH to compare it with");
  if (options.baseline && !options.compared.empty())
    throw InputError(
        "--baseline and --compare exclude each other, since a baseline judges one set; drop one");
  if (options.tolerance && !options.baseline && !options.history)
    throw InputError("--tolerance requires --baseline or --history; see scaling-report --help");
  // An unset shell variable must not turn the regression check off.
  if (options.baseline && options.baseline->empty())
    throw InputError("--baseline is empty; name a folder of records");
}

/// Prints the help and returns nothing if --help is among the arguments.
std::optional<ReportOptions> parse_options(const std::vector<std::string>& arguments) {
  ReportOptions options;
  FlagParser parser(
      "scaling-report",
      "Turns trainer's run records into report.html, summary.json, tables, plots and a page for proposals.",
      "Exit codes: 0 done; 1 a regression against --baseline, or a failure; 2 bad usage or no records.");
  parser.add_repeated_positional(
      "PATH", "Run records, or folders to search for *.json",
      [&](const std::string& text, Source) { options.paths.emplace_back(expand_home(text)); });
  parser.add_action("Options", "-o,--output", "DIR",
                    fmt::format("Folder for the report's files [{}]", options.output.string()),
                    [&](const std::string& text, Source) { options.output = expand_home(text); });
  parser.add_action(
      "Options", "--baseline", "PATH",
      "Earlier records to compare with; exit 1 if a point is now slower, missing or failed, or a node is bad",
      [&](const std::string& text, Source) { options.baseline = expand_home(text); });
  parser.add_action(
      "Options", "--tolerance", "SHARE",
      fmt::format("How far a point may fall below --baseline, or move in --history, as 5% or 0.05 [{}]",
                  default_tolerance),
      [&](const std::string& text, Source) { options.tolerance = text; });
  parser.add_action("Options", "--compare", "NAME=DIR",
                    "Put sets of records side by side, with ratios to the first; may be repeated",
                    [&](const std::string& text, Source) { add_compared_set(text, options.compared); });
  parser.add_action("Options", "--history", "", "Show each point over time, and when it changed",
                    [&](const std::string& is_on, Source) { options.history = is_on == "true"; });
  parser.add_action("Options", "--title", "TEXT", "Heading of the report and of proposal.html",
                    [&](const std::string& text, Source) { options.title = printable(text); });
  add_sizing_flags(parser, options.goal);
  if (!parser.parse(arguments)) {
    print_line(parser.help());
    return std::nullopt;
  }
  if (!options.compared.empty()) move_sets_out_of_paths(options);
  check_options(options);
  return options;
}

void print_message(std::string_view kind, std::string_view message) {
  std::cerr << "scaling-report: " << kind << ": " << printable(message, 4000) << '\n';
}

RecordSet load_and_warn(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded,
                        const std::string& set) {
  RecordSet records = load_records(paths, excluded, set);
  for (const auto& [file, reason] : records.skipped)
    print_message("warning", fmt::format("skipped {}: {}", file, reason));
  return records;
}

RecordSet read_records(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded,
                       const std::string& set = {}) {
  RecordSet records = load_and_warn(paths, excluded, set);
  if (records.all_runs().empty()) {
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
  const double tolerance = parse_tolerance(options.tolerance.value_or(default_tolerance));
  Request request{.goal = options.goal, .title = options.title};
  if (options.history) request.history_tolerance = tolerance;
  std::vector<fs::path> baseline;
  if (options.baseline) baseline.push_back(*options.baseline);
  const RecordSet records = options.compared.empty() ? read_records(options.paths, baseline)
                                                     : read_sets(options, request.compared_sets);
  if (options.baseline)
    request.regression = check_regression(read_records(baseline, options.paths), records, tolerance);

  const fs::path folder = options.output.empty() ? "." : options.output;
  require_writable(folder / "report.html", "-o");
  const RenderedReport report = make_report(records, request);
  write_report(report, folder);
  print_line(fmt::format("{}\nReport: {}", report.summary, printable((folder / "report.html").string())));
  if (!request.regression || request.regression->passed()) return ExitCode::done;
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

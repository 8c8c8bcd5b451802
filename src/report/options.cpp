#include "report/options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/flag_parser.hpp"
#include "config/syntax.hpp"
#include "report/analysis/regression.hpp"
#include "support/error.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

double parse_margin(const std::string& flag, const std::string& text) {
  if (const std::optional<double> margin = syntax::parse_fraction(text)) return *margin;
  syntax::refuse(flag, text, "give a share up to 100%, such as 20% or 0.2");
}

void add_sizing_flags(FlagParser& parser, std::optional<SizingGoal>& goal) {
  const auto add = [&](const char* flag, auto member, const auto& syntax, const std::string& help) {
    parser.add_action("How many nodes or GPUs does a job need?", flag, syntax.placeholder, help,
                      [=, &goal](const std::string& text, Source) {
                        (goal ? *goal : goal.emplace()).*member = syntax.parse(flag, text);
                      });
  };
  const SizingGoal usual;
  const Syntax<long> count = syntax::number(1L, {1, 1e15});
  add("--epochs", &SizingGoal::epochs, count, fmt::format("Epochs of the job to size [{}]", usual.epochs));
  add("--images", &SizingGoal::images, count,
      "Images in an epoch of the job to size [the data set's, else ImageNet-1k's or Tiny ImageNet's]");
  add("--hours", &SizingGoal::hours, syntax::number(usual.hours, {1e-6, 1e9}),
      fmt::format("Hours that the job to size may take [{}]", usual.hours));
  add("--runs", &SizingGoal::runs, count, fmt::format("Runs of that job to budget for [{}]", usual.runs));
  add("--margin", &SizingGoal::margin, Syntax<double>{usual.margin, "SHARE", parse_margin},
      fmt::format("What the budget adds for start-up, validation and failures [{:g}%]", 100 * usual.margin));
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

/// The parser fills in `options`, which must outlive it.
FlagParser make_parser(ReportOptions& options) {
  FlagParser parser(
      "scaling-report",
      "Turns trainer's run records into report.html, summary.json, tables, plots and a page for proposals.",
      "Examples:\n"
      "  scaling-report results -o report\n"
      "  scaling-report results/new --baseline results/accepted --tolerance 3%\n\n"
      "Exit codes: 0 done; 1 a regression against --baseline, or a failure; 2 bad usage, no records, "
      "or too few repeats to tell.");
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
  parser.add_action("Options", "--tolerance", "SHARE",
                    fmt::format("How far a point may fall below --baseline, or move in --history, as 5% or "
                                "0.05; noise allows more [{:g}%]",
                                100 * default_tolerance),
                    [&](const std::string& text, Source) {
                      options.tolerance = syntax::share(0).parse("--tolerance", text);
                    });
  parser.add_action("Options", "--compare", "NAME=DIR",
                    "Put sets of records side by side, with ratios to the first; may be repeated",
                    [&](const std::string& text, Source) { add_compared_set(text, options.compared); });
  parser.add_action("Options", "--history", "", "Show each point over time, and when it changed",
                    [&](const std::string& is_on, Source) { options.history = is_on == "true"; });
  parser.add_action("Options", "--title", "TEXT", "Heading of the report and of proposal.html",
                    [&](const std::string& text, Source) { options.title = printable(text); });
  parser.add_action("Options", "--version", "", "Print the version and exit",
                    [&](const std::string& is_on, Source) { options.print_version = is_on == "true"; });
  add_sizing_flags(parser, options.goal);
  return parser;
}

}  // namespace

std::optional<ReportOptions> parse_options(const std::vector<std::string>& arguments) {
  ReportOptions options;
  FlagParser parser = make_parser(options);
  if (!parser.parse(arguments)) {
    print_line(parser.help().text);
    return std::nullopt;
  }
  if (options.print_version) {
    print_line("scaling-report " + version_and_commit());
    return std::nullopt;
  }
  if (!options.compared.empty()) move_sets_out_of_paths(options);
  check_options(options);
  return options;
}

Help help() {
  ReportOptions options;
  return make_parser(options).help();
}

}  // namespace trainer::report

// `trainer status` prints a line for each training under a results folder.
#include <fmt/format.h>

#include <cmath>

#include "comm/collective.hpp"
#include "commands/commands.hpp"
#include "config/flag_parser.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "telemetry/run_status.hpp"

namespace trainer {
namespace {

/// A live run writes its record every minute, except in one long step or validation.
constexpr double silence_seconds = 300;

std::vector<std::string> status_row(const RunStatus& run) {
  const auto percent = [](std::optional<double> share) {
    return share ? fmt::format("{:.2f}%", 100 * *share) : "-";
  };
  const bool is_silent = run.status == "running" && run.seconds_since_written > silence_seconds;
  const bool can_go_on = run.status == "running" || run.status == "interrupted";
  return {run.name,
          is_silent ? "silent for " + format_duration(run.seconds_since_written) : run.status,
          fmt::format("{:g}/{}", std::floor(10 * run.epochs_done) / 10, run.epochs),
          run.images_per_second ? fmt::format("{:.1f}", *run.images_per_second) : "-",
          percent(run.top1),
          percent(run.best_top1),
          can_go_on && run.seconds_left ? format_duration(*run.seconds_left) : "-",
          printable(run.error.substr(0, run.error.find_first_of(":;")), 60)};
}

void print_statuses(const std::vector<std::string>& paths) {
  std::vector<std::vector<std::string>> table{{"Run", "State", "Epoch", "Img/s", "Top-1", "Best", "Left"}};
  for (const std::string& path : paths) {
    for (const RunStatus& run : read_run_statuses(path)) table.push_back(status_row(run));
  }
  if (table.size() == 1) {
    throw InputError(fmt::format(
        "{} has no record of a training; name the folder of --results-dir, or wait for a job to start",
        join(paths, " and ")));
  }
  std::string lines = align_columns(table);
  lines.pop_back();
  print_line(lines);
}

}  // namespace

Invocation parse_status(const Arguments& arguments) {
  FlagParser flags("trainer status",
                   "Shows the state, epoch, speed, accuracy and time left of each training.",
                   "Example:\n  watch -n 60 trainer status results");
  std::vector<std::string> paths;
  flags.add_repeated_positional(
      "PATH", "A run record, or a folder with some below it [$TRAINER_RESULTS_DIR, else results]",
      [&](const std::string& path, Source /*source*/) { paths.push_back(path); });
  if (!flags.parse(arguments)) return print_help(flags.help());
  if (paths.empty()) paths.push_back(environment("TRAINER_RESULTS_DIR").value_or("results"));
  return {{}, [paths](const Job& job) {
            job.signals.restore();
            on_root(job.ranks, [&] { print_statuses(paths); });
            return ExitCode::done;
          }};
}

}  // namespace trainer

#include "report/analysis/history.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <functional>
#include <iomanip>
#include <queue>
#include <set>
#include <span>
#include <sstream>
#include <tuple>

#include "report/analysis/number_format.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

using DatedRuns = std::span<const DatedMeasurement>;

std::optional<double> parse_utc(const std::string& text) {
  std::tm time{};
  std::istringstream stream(text);
  if (!text.ends_with('Z') || !(stream >> std::get_time(&time, "%Y-%m-%dT%H:%M:%S"))) return std::nullopt;
  return static_cast<double>(timegm(&time));
}

/// Keeps the lower and the upper half of its values in two heaps.
class RunningMedian {
 public:
  void add(double value) {
    lower_.push(value);
    upper_.push(lower_.top());
    lower_.pop();
    if (upper_.size() == lower_.size()) return;
    lower_.push(upper_.top());
    upper_.pop();
  }

  /// There must be a value.
  double value() const {
    return lower_.size() > upper_.size() ? lower_.top() : (lower_.top() + upper_.top()) / 2;
  }

 private:
  std::priority_queue<double> lower_;
  std::priority_queue<double, std::vector<double>, std::greater<>> upper_;
};

/// The median step from one run to the next is about one standard deviation, and a few real changes do not
/// move it.
double noise_of(DatedRuns runs) {
  constexpr std::size_t fewest_runs = 5;
  constexpr double deviations = 3;
  if (runs.size() < fewest_runs) return 0;
  std::vector<double> steps;
  for (std::size_t i = 1; i < runs.size(); ++i)
    steps.push_back(std::abs(runs[i].value / runs[i - 1].value - 1));
  return deviations * median_of(std::move(steps));
}

std::vector<std::string> changes_between(const Run& before, const Run& after) {
  std::vector<std::string> changes;
  const auto compare = [&](std::string_view name, const std::string& old_value, const std::string& value) {
    if (old_value != value)
      changes.push_back(fmt::format("{} {} instead of {}", name, value.empty() ? "none" : value,
                                    old_value.empty() ? "none" : old_value));
  };
  const auto only_in = [](std::vector<std::string> ours, const std::vector<std::string>& theirs) {
    const std::set<std::string_view> shared(theirs.begin(), theirs.end());
    std::erase_if(ours, [&](const std::string& item) { return shared.contains(item); });
    return join_distinct(ours, 4);
  };
  const auto compare_lists = [&](std::string_view name, const std::vector<std::string>& old_list,
                                 const std::vector<std::string>& list) {
    compare(name, only_in(old_list, list), only_in(list, old_list));
  };
  compare("commit", before.record.provenance.commit, after.record.provenance.commit);
  compare("compiler", before.record.provenance.compiler, after.record.provenance.compiler);
  compare_lists("libraries", libraries_of(before), libraries_of(after));
  compare_lists("modules", before.record.provenance.modules, after.record.provenance.modules);
  compare_lists("hosts", before.hosts, after.hosts);
  return changes;
}

std::vector<Level> find_levels(DatedRuns runs, double tolerance) {
  const double threshold = std::max(tolerance, noise_of(runs));
  std::vector<Level> levels{{}};
  RunningMedian median;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const double level = i == 0 ? runs[0].value : levels.back().median;
    // The latest run has no next one to confirm it.
    const double change = runs[i].value / level - 1,
                 next_change = runs[std::min(i + 1, runs.size() - 1)].value / level - 1;
    if (std::min(change, next_change) > threshold || std::max(change, next_change) < -threshold) {
      levels.push_back({.first = i, .changes = changes_between(*runs[i - 1].run, *runs[i].run)});
      median = {};
    }
    median.add(runs[i].value);
    levels.back().end = i + 1;
    levels.back().median = median.value();
  }
  return levels;
}

Finding finding_of_change(const History& history, const Level& before, const Level& level, bool names_work) {
  const std::string layout = describe_layout(history.point.layout);
  const bool is_slower = level.median < before.median;
  std::string text = fmt::format(
      "{} went from {} to {} {} ({}), after the run of {}.", layout.empty() ? "the median" : layout,
      format_number(before.median), format_number(level.median), history.point.work.unit,
      format_change(level.median / before.median), date_of(history.runs[level.first - 1]));
  if (before.end - before.first == 1 || level.end - level.first == 1)
    text += " One of the two levels rests on a single run.";
  text += level.changes.empty() ? " The software and the hosts stayed the same."
                                : " It then had " + join(level.changes, ", ") + ".";
  if (names_work) text += " The work: " + history.point.work.description() + ".";
  return {fmt::format("{} from {}:", is_slower ? "Slower" : "Faster", date_of(history.runs[level.first])),
          text, is_slower ? Tone::warning : Tone::good};
}

}  // namespace

std::vector<History> make_histories(const Measurements& measurements, double tolerance) {
  std::vector<History> histories;
  for (const auto& [point, repeats] : measurements) {
    History history{point};
    for (const Measurement& repeat : repeats) {
      if (const std::optional<double> seconds = parse_utc(repeat.run->record.started_at))
        history.runs.push_back({*seconds, repeat.value, repeat.run});
    }
    if (history.runs.empty()) continue;
    // Runs of the same second go by name, since the order by speed would make a trend of them.
    std::ranges::sort(history.runs, {},
                      [](const DatedMeasurement& run) { return std::tie(run.seconds, run.run->file); });
    history.levels = find_levels(history.runs, tolerance);
    histories.push_back(std::move(history));
  }
  std::ranges::stable_partition(histories, [](const History& history) { return history.levels.size() > 1; });
  return histories;
}

Findings findings_of(const std::vector<History>& histories, double tolerance) {
  Findings findings;
  std::size_t repeated = 0;
  const bool has_several_works = std::ranges::any_of(
      histories, [&](const History& history) { return history.point.work != histories.front().point.work; });
  for (const History& history : histories) {
    if (history.runs.size() > 1) ++repeated;
    for (std::size_t i = 1; i < history.levels.size(); ++i)
      findings.push_back(
          finding_of_change(history, history.levels[i - 1], history.levels[i], has_several_works));
  }
  if (!findings.empty()) return findings;
  if (repeated == 0) return {{"No history:", "no point was measured more than once.", Tone::warning}};
  return {{"No change:",
           fmt::format("none of the {} with several runs has moved by more than {:g}%, or than its noise.",
                       format_count(repeated, "point"), 100 * tolerance),
           Tone::good}};
}

std::string date_of(const DatedMeasurement& run) {
  return fmt::format("{:%Y-%m-%d %H:%M}", fmt::gmtime(static_cast<std::time_t>(run.seconds)));
}

}  // namespace trainer::report

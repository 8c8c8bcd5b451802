#include "commands/screen/conclusion.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "comm/collective.hpp"
#include "commands/screen/table.hpp"
#include "commands/screen/verdicts.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/text_file.hpp"
#include "support/version.hpp"
#include "telemetry/job_layout.hpp"
#include "telemetry/recorder.hpp"

namespace trainer::screen {
namespace {

// Ranks that take turns on the same cores differ by this much with nothing wrong. A link whose ends land on
// one core has half the rate of another.
constexpr double tolerance_on_shared_cores = 0.4;
constexpr double link_tolerance_on_shared_cores = 0.7;

void add_absent_hosts(const std::string& list, ScreenSummary& summary) {
  std::istringstream hosts(list);
  for (std::string entry; std::getline(hosts, entry, ',');) {
    if (const std::string host(trim(entry)); !host.empty())
      summary.nodes.push_back(
          {.host = host, .verdict = NodeVerdict::hung, .reason = "it did not start the program"});
  }
}

void require_use_of(const Baseline& baseline, const ScreenSummary& summary) {
  if (std::ranges::any_of(summary.nodes,
                          [](const ScreenedNode& node) { return node.against_baseline.has_value(); }))
    return;
  std::vector<std::string> names;
  names.reserve(baseline.images_per_second_per_rank.size());
  for (const auto& [name, speed] : baseline.images_per_second_per_rank) names.push_back(name);
  throw InputError(
      fmt::format("no node was held to --baseline, which has {}, while these are {}; start the screen as "
                  "that one was started, or give another",
                  fmt::join(names, " and "), summary.nodes.front().hardware));
}

}  // namespace

Conclusion::Conclusion(const Config& config, const Job& job)
    : config_(config),
      job_(job),
      record_{
          .command = name_of(config.command),
          .config = settings_of(config),
          .layout = gather_layout(job.world, job.ranks, 1, {.backend = name_of(config.device.backend())})} {
  record_.config[config.benchmark.duration.key()] = config.benchmark.seconds();
  std::string baseline;
  on_root(job.ranks, [&] {
    if (!config.screen.baseline().empty()) baseline = read_baseline(config);
    path_ = begin_record(config.output, record_);
    record_.provenance = describe_provenance({}, record_.layout);
    write_file(path_, to_json_text(record_));
    print_line(fmt::format("trainer {}: screening {} rank(s) on {} node(s) for {:g} s, with {} at {} px",
                           version_and_commit(), job.ranks.size(), record_.layout.nodes,
                           config.benchmark.seconds(), config.model.name(), config.data.image_size()));
  });
  path_ = broadcast_text(job.ranks, path_);
  record_.started_at = broadcast_text(job.ranks, record_.started_at);
  baseline = broadcast_text(job.ranks, baseline);
  if (!baseline.empty()) baseline_ = parse_baseline(baseline);
}

Criteria Conclusion::criteria_for(const Results& results) {
  describe_job(results);
  const ScreenOptions& options = config_.screen;
  const auto choose = [&](const Option<double>& option, double on_shared_cores) {
    return record_.layout.oversubscribed && !option.is_given() ? on_shared_cores : option();
  };
  return {choose(options.tolerance, tolerance_on_shared_cores),
          choose(options.link_tolerance, link_tolerance_on_shared_cores), baseline_};
}

/// It prints before it writes, so that a full disk does not cost the verdicts.
ExitCode Conclusion::publish(const Results& results) {
  ExitCode code = ExitCode::failed;
  try {
    code = judge_and_print(results, criteria_for(results));
  } catch (const Error& error) {
    print_error(error.what());
    code = error.code();
    if (!record_.screen) record_.error = error.what();
  }
  record_.status = record_.screen ? Status::completed : Status::failed;
  record_.wall_seconds = job_.since_start.seconds();
  write_file(path_, to_json_text(record_));
  return code;
}

ExitCode Conclusion::judge_and_print(const Results& results, const Criteria& criteria) {
  ScreenSummary& summary = record_.screen.emplace(judge_nodes(results, criteria));
  add_absent_hosts(config_.screen.absent(), summary);
  record_.config[config_.screen.tolerance.key()] = criteria.tolerance;
  record_.config[config_.screen.link_tolerance.key()] = criteria.link_tolerance;
  if (record_.layout.oversubscribed) {
    summary.notes.push_back(fmt::format(
        "There are more threads than cores, so speeds are noisy; the tolerance is {:g}%, and {:g}% for links",
        100 * criteria.tolerance, 100 * criteria.link_tolerance));
  }
  print_line(format_screen(summary));
  print_line(describe_energy(record_.energy));
  print_line("Record: " + path_.string());
  if (const std::vector<std::string> bad = summary.bad_hosts(); !bad.empty()) {
    print_line(fmt::format("--exclude={}", fmt::join(bad, ",")));
    return ExitCode::failed;
  }
  if (baseline_) require_use_of(*baseline_, summary);
  return ExitCode::done;
}

void Conclusion::describe_job(const Results& results) {
  DeviceInfo device{.backend = name_of(config_.device.backend())};
  std::vector<std::string> placements(results.ranks.size());
  std::vector<EnergyReading> energy;
  double repeats = 0;
  for (const Node& node : results.nodes) {
    for (std::size_t local = 0; local < node.ranks.size(); ++local) {
      const std::optional<RankResult>& rank = results.ranks[node.ranks[local]];
      const bool has_run = rank && rank->error.empty();
      placements[node.ranks[local]] = has_run ? rank->placement : describe_unknown_rank(node.host, local);
      if (!has_run) continue;
      device = {.backend = rank->backend, .libraries = rank->libraries, .emulated = rank->is_emulated};
      record_.config[config_.device.precision.key()] = rank->precision;
      energy.push_back(rank->energy);
      repeats += rank->repeats;
    }
  }
  record_.config[config_.device.backend.key()] = device.backend;
  record_.layout = layout_of(job_.world, placements, device);
  record_.provenance = describe_provenance(device, record_.layout);
  const double images =
      repeats * config_.benchmark.steps_per_iteration() * config_.training.batch_size().images.value();
  record_.energy = energy.size() == results.ranks.size() ? total_energy(energy, images) : std::nullopt;
}

}  // namespace trainer::screen

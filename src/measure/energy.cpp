#include "measure/energy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include "comm/collective.hpp"

namespace trainer {
namespace {

constexpr std::chrono::milliseconds poll_interval(500);
/// Cray's and NVML's counters move about ten times a second.
constexpr double shortest_reliable_seconds = 2;

/// Adds the source to `total` and returns true if every rank that should have read it did.
bool add_if_complete(std::span<const EnergyReading> ranks, EnergySource source, Energy& total) {
  double joules = 0, watts = 0;
  for (const EnergyReading& rank : ranks) {
    if (!(source == &EnergyReading::nvml ? rank.has_gpu : rank.reads_node)) continue;
    const std::optional<double> own = rank.*source;
    if (!own) return false;
    joules += *own;
    watts += *own / rank.seconds;
  }
  total.joules += joules;
  total.mean_watts += watts;
  return joules > 0;
}

}  // namespace

EnergyMeter::EnergyMeter(const World& world, const std::string& gpu_uuid)
    : reads_node_(world.identity().local_rank == 0), has_gpu_(!gpu_uuid.empty()) {
  if (reads_node_) {
    for (const EnergyCounter& counter : find_node_counters()) tallies_.push_back({counter});
  }
  if (has_gpu_) {
    if (const std::optional<EnergyCounter> counter = find_gpu_counter(gpu_uuid))
      tallies_.push_back({*counter});
  }
  poll();
  if (std::ranges::none_of(tallies_, &Tally::is_readable)) return;
  thread_ = std::jthread([this, &world](const std::stop_token& stop) {
    world.cpus().bind_this_thread();
    std::unique_lock lock(mutex_);
    while (!closed_.wait_for(lock, stop, poll_interval, [&] { return stop.stop_requested(); })) {
      if (is_running_) poll();
    }
  });
}

void EnergyMeter::start() {
  const std::scoped_lock lock(mutex_);
  poll();
  is_running_ = true;
}

void EnergyMeter::stop() {
  const std::scoped_lock lock(mutex_);
  poll();
  is_running_ = false;
}

void EnergyMeter::reset() {
  const std::scoped_lock lock(mutex_);
  poll();
  seconds_ = 0;
  for (Tally& tally : tallies_) tally.joules = 0;
}

EnergyReading EnergyMeter::read() {
  const std::scoped_lock lock(mutex_);
  poll();
  EnergyReading reading{.seconds = seconds_, .reads_node = reads_node_, .has_gpu = has_gpu_};
  const auto joules_of = [&](const Tally& tally) -> auto& { return reading.*tally.counter.source; };
  for (const Tally& tally : tallies_) joules_of(tally) = joules_of(tally).value_or(0) + tally.joules;
  for (const Tally& tally : tallies_) {
    // A virtual machine may have counters that never move.
    if (!tally.is_readable || tally.joules == 0) joules_of(tally).reset();
  }
  return reading;
}

void EnergyMeter::poll() {
  const double seconds = since_poll_.lap();
  if (is_running_) seconds_ += seconds;
  for (Tally& tally : tallies_) {
    const std::optional<double> now = tally.is_readable ? tally.counter.read() : std::nullopt;
    tally.is_readable = now.has_value();
    if (!now) continue;
    // A counter without a range that goes back was reset, which loses at most what came since the last poll.
    const double before_wrap = tally.counter.range_joules.value_or(tally.last_joules) - tally.last_joules;
    if (is_running_)
      tally.joules += *now >= tally.last_joules ? *now - tally.last_joules : before_wrap + *now;
    tally.last_joules = *now;
  }
}

std::optional<Energy> total_energy(std::span<const EnergyReading> ranks, double images) {
  Energy total;
  std::vector<std::string> sources, parts;
  const auto add = [&](EnergySource source, const char* name, const char* part) {
    if (!add_if_complete(ranks, source, total)) return false;
    if (sources.empty() || sources.back() != name) sources.emplace_back(name);
    parts.emplace_back(part);
    return true;
  };
  if (!add(&EnergyReading::cray, "cray", "whole nodes")) {
    add(&EnergyReading::nvml, "nvml", "GPUs");
    if (add(&EnergyReading::rapl_package, "rapl", "CPU packages"))
      add(&EnergyReading::rapl_memory, "rapl", "DRAM");
  }
  if (sources.empty()) return std::nullopt;
  total.source = fmt::format("{}", fmt::join(sources, "+"));
  total.covers = fmt::format("{}", fmt::join(parts, ", "));
  total.seconds = total.joules / total.mean_watts;
  if (images > 0) total.joules_per_image = total.joules / images;
  return total;
}

std::optional<Energy> gather_energy(Communicator& ranks, EnergyMeter& meter, double images) {
  return total_energy(gather_values(ranks, meter.read()), images);
}

std::string describe_energy(const std::optional<Energy>& energy) {
  if (!energy)
    return "Energy: not measured, since no counter (Cray, NVML or RAPL) could be read on every node";
  std::string text = "Energy: ";
  if (energy->joules_per_image) text += fmt::format("{:.3g} J an image, ", *energy->joules_per_image);
  text += fmt::format("{:.0f} W on average, {:.3g} kWh {}; from {}, which covers {}", energy->mean_watts,
                      energy->kwh_to_solution.value_or(energy->joules / joules_per_kwh),
                      energy->kwh_to_solution ? "to solution" : "in the timed part", energy->source,
                      energy->covers);
  if (energy->seconds < shortest_reliable_seconds)
    text += fmt::format("; {:.2g} s is too short for the counters to be exact", energy->seconds);
  return text;
}

}  // namespace trainer

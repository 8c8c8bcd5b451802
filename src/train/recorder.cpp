#include "train/recorder.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ctime>
#include <random>

#include "comm/collective.hpp"
#include "launch/memory_limit.hpp"
#include "launch/slurm.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

constexpr double record_interval_seconds = 60;

std::tm utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  if (gmtime_r(&now, &time) == nullptr) throw Error("the system's clock is out of range");
  return time;
}

std::filesystem::path record_path(const Config& config, const std::tm& start) {
  if (!config.record.empty()) return config.record;
  const std::optional<long> job = slurm_job_id();
  return std::filesystem::path(config.results_dir) /
         fmt::format("{}-{:%Y%m%d-%H%M%S}-{}{:08x}.json", config.command, start,
                     job ? fmt::format("job{}-", *job) : "", std::random_device()());
}

}  // namespace

Provenance provenance_on(const DeviceInfo& device) {
  Provenance provenance = read_provenance();
  provenance.gpu = device.model;
  provenance.instruction_set = device.instruction_set;
  provenance.libraries = World::libraries();
  provenance.libraries.insert(device.libraries.begin(), device.libraries.end());
  return provenance;
}

std::filesystem::path begin_record(const Config& config, Record& record) {
  const std::tm start = utc_now();
  record.started_at = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", start);
  std::filesystem::path path = record_path(config, start);
  require_writable(path, config.record.empty() ? "--results-dir" : "--record");
  return path;
}

Recorder::Recorder(const Config& config, const Job& job, Backend& backend, Record record)
    : job_(job), backend_(backend), record_(std::move(record)) {
  on_root(job.ranks, [&] {
    path_ = begin_record(config, record_);
    write();
  });
}

void Recorder::start_timing() {
  collect_phases();
  timing_ = true;
  in_step_.lap();
}

double Recorder::count_step() {
  const double seconds = in_step_.lap();
  ++steps_;
  if (job_.ranks.is_root()) record_.step_seconds.push_back(seconds);
  return seconds;
}

void Recorder::stop_timing() {
  // A GPU may still be at work on the last step.
  collect_phases();
  if (!record_.step_seconds.empty()) record_.step_seconds.back() += in_step_.lap();
  timing_ = false;
}

void Recorder::forget_steps() {
  collect_phases();
  steps_ = 0;
  phases_ = {};
  record_.step_seconds.clear();
  record_.ranks.clear();
  in_step_.lap();
}

bool Recorder::is_due() const {
  return job_.ranks.is_root() && since_written_.seconds() > record_interval_seconds;
}

void Recorder::publish() {
  gather(Status::running);
  write_or_warn();
}

void Recorder::finish(Status status) {
  gather(status);
  // An error would turn exit code 75 into 1, and the job would not be requeued.
  if (status == Status::interrupted) {
    write_or_warn();
  } else {
    on_root(job_.ranks, [&] { write(); });
  }
}

void Recorder::fail(const std::string& message) {
  record_.status = Status::failed;
  record_.error = message;
  write_or_warn();
}

void Recorder::collect_phases() {
  const PhaseSeconds seconds = backend_.take_phase_seconds();
  if (timing_) std::ranges::transform(phases_, seconds, phases_.begin(), std::plus());
}

void Recorder::gather(Status status) {
  record_.status = status;
  if (steps_ == 0) return;
  collect_phases();
  const auto mean = [&](Phase phase) { return phases_.at(static_cast<std::size_t>(phase)) / steps_; };
  const RankMeasure own{mean(Phase::data_wait),
                        mean(Phase::forward),
                        mean(Phase::backward),
                        mean(Phase::communication),
                        mean(Phase::optimizer),
                        peak_resident_mb(),
                        std::ldexp(backend_.info().memory_bytes, -20)};
  record_.ranks.clear();
  for (const std::string& bytes : job_.ranks.gather({reinterpret_cast<const char*>(&own), sizeof(own)})) {
    std::memcpy(&record_.ranks.emplace_back(), bytes.data(), sizeof(own));
  }
}

void Recorder::write() {
  since_written_.lap();
  record_.wall_seconds = job_.since_start.seconds();
  write_file(path_, to_json_text(record_));
}

void Recorder::write_or_warn() {
  try {
    if (job_.ranks.is_root()) write();
  } catch (const Error& error) {
    print_warning(error.what());
  }
}

void print_total_rate(const Record& record, std::span<const double> samples) {
  const Layout& layout = record.layout;
  const double mean = record.images_per_second();
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  print_line(fmt::format("Total img/sec on {} {}(s): {:.1f} +-{:.1f}", layout.placement.size(),
                         layout.backend == "cuda" ? "GPU" : "CPU", mean,
                         1.96 * std::sqrt(squares / samples.size())));
}

}  // namespace trainer

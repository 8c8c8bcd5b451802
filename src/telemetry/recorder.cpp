#include "telemetry/recorder.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>
#include <random>

#include "comm/collective.hpp"
#include "launch/memory_limit.hpp"
#include "launch/slurm.hpp"
#include "launch/world.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "support/units.hpp"
#include "telemetry/advice.hpp"

namespace trainer {
namespace {

constexpr double record_interval_seconds = 60;

std::tm utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  if (gmtime_r(&now, &time) == nullptr) throw Error("the system's clock is out of range");
  return time;
}

std::filesystem::path record_path(const OutputOptions& output, const std::string& command,
                                  const std::tm& start) {
  if (!output.record().empty()) return output.record();
  const std::optional<long> job = slurm_job_id();
  return std::filesystem::path(output.results_dir()) /
         fmt::format("{}-{:%Y%m%d-%H%M%S}-{}{:08x}.json", command, start,
                     job ? fmt::format("job{}-", *job) : "", std::random_device()());
}

const char* processor_of(const Record& record) { return record.layout.backend == "cuda" ? "GPU" : "CPU"; }

double confidence_margin(const Record& record, std::span<const double> samples) {
  const double mean = record.images_per_second();
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return 1.96 * std::sqrt(squares / samples.size());
}

}  // namespace

Provenance describe_provenance(const DeviceInfo& device, const JobLayout& layout) {
  Provenance provenance = read_provenance();
  provenance.cpu = layout.list_of(&NodeKind::cpu);
  provenance.gpu = layout.list_of(&NodeKind::gpu);
  provenance.instruction_set = layout.list_of(&NodeKind::instruction_set);
  provenance.libraries = World::libraries();
  provenance.libraries.insert(device.libraries.begin(), device.libraries.end());
  return provenance;
}

std::filesystem::path begin_record(const OutputOptions& output, Record& record) {
  const std::tm start = utc_now();
  record.started_at = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", start);
  require_writable_record(output);
  return record_path(output, record.command, start);
}

void require_writable_record(const OutputOptions& output) {
  require_writable(record_path(output, "record", utc_now()),
                   output.record().empty() ? "--results-dir" : "--record");
}

Recorder::Recorder(const OutputOptions& output, Communicator& ranks, Stopwatch since_start, Record record,
                   Measured measured, const Hardware& hardware)
    : ranks_(ranks),
      since_start_(since_start),
      measured_(measured),
      peak_(hardware.peak),
      energy_(hardware.world, hardware.gpu_uuid),
      record_(std::move(record)) {
  on_root(ranks, [&] {
    path_ = begin_record(output, record_);
    write();
  });
}

void Recorder::start_timing() {
  collect_phases();
  timing_ = has_timed_ = true;
  energy_.start();
  in_step_.lap();
}

double Recorder::count_step() {
  const double seconds = in_step_.lap();
  ++steps_;
  record_.flops_per_image += (measured_.flops_per_image - record_.flops_per_image) / steps_;
  if (ranks_.is_root()) record_.step_seconds.push_back(seconds);
  return seconds;
}

void Recorder::stop_timing() {
  // A GPU may still be at work on the last step.
  collect_phases();
  if (!record_.step_seconds.empty()) record_.step_seconds.back() += in_step_.lap();
  energy_.stop();
  timing_ = false;
}

void Recorder::discard_warmup() {
  collect_phases();
  steps_ = 0;
  phases_ = {};
  record_.step_seconds.clear();
  plan_ends_.clear();
  record_.ranks.clear();
  energy_.reset();
  in_step_.lap();
}

std::vector<double> Recorder::step_rates() const {
  std::vector<double> rates;
  std::vector<std::size_t> ends = plan_ends_;
  ends.push_back(record_.step_seconds.size());
  const double mean_rate = record_.images_per_second();
  for (const std::size_t end : ends) {
    const auto steps = std::span(record_.step_seconds).first(end).subspan(rates.size());
    const double total = std::accumulate(steps.begin(), steps.end(), 0.0);
    for (const double seconds : steps) rates.push_back(mean_rate * total / steps.size() / seconds);
  }
  return rates;
}

bool Recorder::is_due() const {
  return ranks_.is_root() && since_written_.seconds() > record_interval_seconds;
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
    on_root(ranks_, [&] { write(); });
  }
}

void Recorder::fail(const std::string& message) {
  record_.status = Status::failed;
  record_.error = message;
  write_or_warn();
}

void Recorder::collect_phases() {
  const PhaseSeconds seconds = measured_.backend->profiler().take_phase_seconds();
  if (timing_) std::ranges::transform(phases_, seconds, phases_.begin(), std::plus());
}

void Recorder::gather(Status status) {
  record_.status = status;
  if (has_timed_) update_energy();
  if (steps_ == 0) return;
  collect_phases();
  const auto mean = [&](Phase phase) { return phases_.at(static_cast<std::size_t>(phase)) / steps_; };
  const RankMetrics own{mean(Phase::data_wait),
                        mean(Phase::forward),
                        mean(Phase::backward),
                        mean(Phase::communication),
                        mean(Phase::optimizer),
                        peak_resident_mb(),
                        std::ldexp(measured_.backend->info().memory_bytes, -20),
                        measured_.loader != nullptr && measured_.loader->is_bound_by_reads(),
                        peak_};
  record_.ranks = gather_values(ranks_, own);
  if (measured_.loader == nullptr || has_warned_of_data_wait_ || !ranks_.is_root()) return;
  if (const std::optional<std::string> advice = advise_on_data_wait(record_)) {
    print_warning(*advice);
    has_warned_of_data_wait_ = true;
  }
}

void Recorder::update_energy() {
  const std::size_t images =
      record_.evaluation ? record_.evaluation->accuracy.images : steps_ * record_.images_per_step;
  std::optional<Energy>& energy = record_.energy;
  energy = gather_energy(ranks_, energy_, images);
  if (!energy || !energy->joules_per_image || record_.epochs.empty() || record_.status != Status::completed)
    return;
  // The images of another job may have had another size, so they count by their arithmetic.
  double trained = 0;
  for (const EpochSummary& epoch : record_.epochs)
    trained += epoch.flops > 0 ? epoch.flops / record_.flops_per_image : epoch.training.images;
  energy->kwh_to_solution = *energy->joules_per_image * trained / joules_per_kwh;
}

void Recorder::write() {
  since_written_.lap();
  record_.wall_seconds = since_start_.seconds();
  write_file(path_, to_json_text(record_));
}

void Recorder::write_or_warn() {
  try {
    if (ranks_.is_root()) write();
  } catch (const Error& error) {
    print_warning(error.what());
  }
}

void print_peak_and_energy(const Record& record) {
  if (const std::optional<Peak> peak = record.peak()) {
    print_line(fmt::format("Share of peak: {:.3g}% of {:.4g} TFLOP/s ({})", 100 * record.share_of_peak(),
                           peak->flops_per_second / 1e12, name_of(peak->source)));
  }
  print_line(describe_energy(record.energy));
}

void print_rate_per_rank(const Record& record, std::span<const double> samples) {
  const double ranks = record.layout.placement.size();
  print_line(fmt::format("Img/sec per {}: {:.1f} +-{:.1f}", processor_of(record),
                         record.images_per_second() / ranks, confidence_margin(record, samples) / ranks));
}

void print_total_rate(const Record& record, std::span<const double> samples) {
  print_line(fmt::format("Total img/sec on {} {}(s): {:.1f} +-{:.1f}", record.layout.placement.size(),
                         processor_of(record), record.images_per_second(),
                         confidence_margin(record, samples)));
}

}  // namespace trainer

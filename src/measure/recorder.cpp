#include "measure/recorder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "comm/json_messages.hpp"
#include "launch/memory_limit.hpp"
#include "measure/advice.hpp"
#include "record/record.hpp"
#include "support/progress.hpp"
#include "support/statistics.hpp"

namespace trainer {
namespace {

constexpr double record_interval_seconds = 60;

struct RankMetrics {
  PhaseSummary phases;  ///< These are of a mean step.
  double peak_rss_mb = 0;
  double device_memory_mb = 0, resident_mb = 0;
  Launching launching = Launching::plain;
  bool is_bound_by_reads = false;  ///< The loader waits longer for files than it takes to decode them.
  std::optional<Peak> peak;
};

double total(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Distribution distribution_of(std::vector<double> values) {
  std::ranges::sort(values);
  const auto quantile = [&](double share) { return quantile_of_sorted(values, share); };
  return {values.front(), quantile(0.5),  total(values) / values.size(),
          quantile(0.9),  quantile(0.99), values.back()};
}

/// There is no peak if one rank's is unknown, or if ranks share their cores.
void note_peak(const std::vector<RankMetrics>& ranks, bool is_oversubscribed, Throughput& throughput) {
  double sum = 0;
  for (const RankMetrics& rank : ranks) {
    if (!rank.peak || (is_oversubscribed && rank.peak->source == PeakSource::measured)) return;
    sum += rank.peak->flops_per_second;
  }
  throughput.peak_flops_per_second = sum;
  throughput.peak_source = name_of(ranks.back().peak->source);
  throughput.share_of_peak = throughput.flops_per_second / sum;
}

void note_ranks(const std::vector<RankMetrics>& ranks, Record& record) {
  PhaseSummary& mean = record.phase_seconds.emplace();
  record.ranks.clear();
  for (const Placement& place : record.layout.placement) {
    const RankMetrics& rank = ranks.at(place.rank);
    for (const auto phase : {&PhaseSummary::data_wait, &PhaseSummary::forward, &PhaseSummary::backward,
                             &PhaseSummary::communication, &PhaseSummary::optimizer})
      mean.*phase += rank.phases.*phase / ranks.size();
    RankSummary summary{place.rank, place.host, rank.phases.forward + rank.phases.backward,
                        std::lround(rank.peak_rss_mb)};
    if (!place.device.empty()) {
      const double busy = summary.compute_seconds + rank.phases.optimizer;
      summary.device_busy = std::min(busy / record.throughput->step_seconds.mean, 1.0);
      summary.device_memory_mb = std::lround(rank.device_memory_mb);
      summary.resident_mb = rank.resident_mb;
      summary.launching = name_of(rank.launching);
    }
    record.peak_rss_mb = std::max(record.peak_rss_mb.value_or(0), summary.peak_rss_mb);
    record.ranks.push_back(summary);
  }
}

const char* processor_of(const Record& record) { return record.layout.on_gpus() ? "GPU" : "CPU"; }

/// Returns a text such as "51.2 +-0.4".
std::string format_rate(const Record& record, std::span<const double> samples, double divisor) {
  const double mean = record.throughput.value().images_per_second;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return fmt::format("{:.1f} +-{:.1f}", mean / divisor, 1.96 * std::sqrt(squares / samples.size()) / divisor);
}

}  // namespace

std::vector<double> rates_around(double mean_rate, const std::vector<std::vector<double>>& step_seconds) {
  std::vector<double> rates;
  for (const std::vector<double>& steps : step_seconds) {
    const double mean_seconds = total(steps) / steps.size();
    for (const double seconds : steps) rates.push_back(mean_rate * mean_seconds / seconds);
  }
  return rates;
}

Recorder::Recorder(const OutputOptions& output, const Job& job, Record record, Measured measured,
                   const std::string& gpu_uuid, std::optional<Peak> peak)
    : RecordFile(output, job, std::move(record)),
      measured_(measured),
      peak_(peak),
      energy_(job.world, gpu_uuid) {}

void Recorder::start_timing() {
  collect_phases();
  timing_ = has_timed_ = true;
  energy_.start();
  in_step_.lap();
}

double Recorder::count_step() {
  const double seconds = in_step_.lap();
  step_flops_ += measured_.flops_per_image;
  record_.model.flops_per_image = (step_flops_ + preparation_flops_ / measured_.images_per_step) / ++steps_;
  if (job_.ranks.is_root()) step_seconds_.back().push_back(seconds);
  return seconds;
}

double Recorder::count_preparation(double flops) {
  const double seconds = in_step_.lap();
  preparation_seconds_ += seconds;
  preparation_flops_ += flops;
  return seconds;
}

void Recorder::stop_timing() {
  // A GPU may still be at work on the last step.
  collect_phases();
  if (!step_seconds_.back().empty()) step_seconds_.back().back() += in_step_.lap();
  energy_.stop();
  timing_ = false;
}

void Recorder::discard_warmup() {
  if (preparation_flops_ > 0) return;
  collect_phases();
  steps_ = 0;
  step_flops_ = preparation_seconds_ = 0;
  phases_ = {};
  step_seconds_.assign(1, {});
  energy_.reset();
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
  status == Status::interrupted ? write_or_warn() : close(status);
}

std::vector<std::vector<double>> Recorder::steps_with_preparation() const {
  std::vector<std::vector<double>> lists = step_seconds_;
  for (double& seconds : lists | std::views::join) seconds += preparation_seconds_ / steps_;
  return lists;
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
  const DeviceInfo device = measured_.backend->info();
  const std::vector<RankMetrics> ranks = gather_values(
      job_.ranks, RankMetrics{{mean(Phase::data_wait), mean(Phase::forward), mean(Phase::backward),
                               mean(Phase::communication), mean(Phase::optimizer)},
                              peak_resident_mb(),
                              std::ldexp(device.memory_bytes, -20),
                              std::ldexp(measured_.resident_bytes, -20),
                              device.launching,
                              measured_.loader != nullptr && measured_.loader->is_bound_by_reads(),
                              peak_});
  const std::vector<std::vector<std::string>> notes = gather_json(job_.ranks, *measured_.notes);
  if (!job_.ranks.is_root()) return;

  std::vector<double> seconds;
  for (const std::vector<double>& steps : steps_with_preparation())
    seconds.insert(seconds.end(), steps.begin(), steps.end());
  const double rate = measured_.images_per_step * steps_ / total(seconds);
  record_.throughput = {rate, rate * record_.model.flops_per_image, std::ssize(seconds),
                        distribution_of(seconds)};
  note_peak(ranks, record_.layout.oversubscribed, *record_.throughput);
  note_ranks(ranks, record_);
  for (RankSummary& rank : record_.ranks) {
    rank.notes = notes.at(rank.rank);
    for (const std::string& note : rank.notes) notes_.print(fmt::format("on {}, {}", rank.host, note));
  }

  const auto wait_of = [](const RankMetrics& rank) { return rank.phases.communication; };
  const auto of_link = advise_on_slow_link(record_, wait_of(std::ranges::min(ranks, {}, wait_of)));
  if (of_link && !std::exchange(has_warned_of_link_, true)) print_warning(*of_link);

  if (measured_.loader == nullptr || has_warned_of_data_wait_) return;
  const auto worst =
      std::ranges::max_element(ranks, {}, [](const RankMetrics& rank) { return rank.phases.data_wait; });
  if (const auto advice = advise_on_data_wait(record_, worst - ranks.begin(), worst->phases.data_wait,
                                              worst->is_bound_by_reads)) {
    print_warning(*advice);
    has_warned_of_data_wait_ = true;
  }
}

void Recorder::update_energy() {
  const std::size_t images =
      record_.evaluation ? record_.evaluation->images : steps_ * measured_.images_per_step;
  std::optional<Energy>& energy = record_.energy;
  energy = gather_energy(job_.ranks, energy_, images);
  if (!energy || !energy->joules_per_image || record_.epochs.empty() || record_.status != Status::completed)
    return;
  // The images of another job may have had another size, so they count by their arithmetic.
  double trained = 0;
  for (const EpochSummary& epoch : record_.epochs)
    trained += epoch.flops ? *epoch.flops / record_.model.flops_per_image : epoch.train_images;
  energy->kwh_to_solution = *energy->joules_per_image * trained / joules_per_kwh;
}

void print_peak_and_energy(const Record& record) {
  if (const Throughput& speed = record.throughput.value(); speed.share_of_peak) {
    print_line(fmt::format("Share of peak: {:.3g}% of {:.4g} TFLOP/s ({})", 100 * *speed.share_of_peak,
                           speed.peak_flops_per_second.value() / 1e12, speed.peak_source.c_str()));
  }
  print_line(describe_energy(record.energy));
}

void print_rate_per_rank(const Record& record, std::span<const double> samples) {
  print_line(fmt::format("Img/sec per {}: {}", processor_of(record),
                         format_rate(record, samples, record.layout.ranks)));
}

void print_total_rate(const Record& record, std::span<const double> samples) {
  print_line(fmt::format("Total img/sec on {} {}(s): {}", record.layout.ranks, processor_of(record),
                         format_rate(record, samples, 1)));
}

}  // namespace trainer

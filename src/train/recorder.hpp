#pragma once

#include <filesystem>
#include <span>

#include "backend/backend.hpp"
#include "data/loader.hpp"
#include "support/clock.hpp"
#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// Rank 0's, with what MPI and its device say of themselves, and the hardware of every kind of node.
Provenance provenance_on(const DeviceInfo& device, const Layout& layout);

/// Times steps and keeps the run record current. Every rank has one, and rank 0's writes.
class Recorder {
 public:
  /// Collective. Writes the first record, or throws SharedError.
  Recorder(const Config& config, const Job& job, Backend& backend, Record record);

  Record& record() { return record_; }
  const Record& record() const { return record_; }
  const std::filesystem::path& path() const { return path_; }

  /// From now on rank 0 warns, once, if any rank waits long for `loader`'s images.
  void watch_loader(const Loader& loader) { loader_ = &loader; }

  // Steps are timed back to back, so that whatever happens between two of them counts.
  void start_timing();
  /// Returns the step's seconds.
  double count_step();
  void stop_timing();
  /// Drops the steps timed so far, as warm-up.
  void forget_steps();

  bool is_due() const;
  /// Collective. A record that cannot be written gets a warning, since the run is worth more.
  void publish();
  /// Collective. Throws SharedError if a completed run's record cannot be written.
  void finish(Status status);
  /// Not collective, so it keeps the timings that were last published.
  void fail(const std::string& message);

 private:
  void collect_phases();
  void gather(Status status);
  void write();
  void write_or_warn();

  const Job& job_;
  Backend& backend_;
  const Loader* loader_ = nullptr;
  bool has_warned_of_data_wait_ = false;
  Record record_;
  std::filesystem::path path_;
  bool timing_ = false;
  std::size_t steps_ = 0;
  PhaseSeconds phases_{};
  Stopwatch in_step_;
  Stopwatch since_written_;
};

/// For rank 0. Sets started_at, and returns where the record goes. Throws InputError if it cannot be written.
std::filesystem::path begin_record(const Config& config, Record& record);

/// The closing lines of Horovod's benchmark: the record's throughput, of one rank and of all, and 1.96
/// standard deviations of `samples` of the latter.
void print_rate_per_rank(const Record& record, std::span<const double> samples);
void print_total_rate(const Record& record, std::span<const double> samples);

}  // namespace trainer

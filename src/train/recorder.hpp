#pragma once

#include <filesystem>
#include <span>

#include "backend/backend.hpp"
#include "support/clock.hpp"
#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// With what MPI and the device say of themselves.
Provenance provenance_on(const DeviceInfo& device);

/// Times steps and keeps the run record current. Every rank has one, and rank 0's writes.
class Recorder {
 public:
  /// Collective. Writes the first record, or throws SharedError.
  Recorder(const Config& config, const Job& job, Backend& backend, Record record);

  Record& record() { return record_; }
  const Record& record() const { return record_; }
  const std::filesystem::path& path() const { return path_; }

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

/// Horovod's closing line: the record's throughput, and 1.96 standard deviations of `samples` of it.
void print_total_rate(const Record& record, std::span<const double> samples);

}  // namespace trainer

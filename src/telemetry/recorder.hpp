#pragma once

#include <filesystem>
#include <span>

#include "backend/backend.hpp"
#include "comm/communicator.hpp"
#include "config/options.hpp"
#include "data/loader.hpp"
#include "support/clock.hpp"
#include "telemetry/energy.hpp"
#include "telemetry/record.hpp"

namespace trainer {

/// Returns this rank's provenance, with the libraries of MPI and of its device, and every kind of node's
/// hardware.
Provenance describe_provenance(const DeviceInfo& device, const JobLayout& layout);

/// Times steps and keeps the run record current. Every rank has one, and rank 0's writes.
class Recorder {
 public:
  struct Measured {
    Backend* backend;
    /// If this is set, rank 0 warns once when any rank waits long for its images.
    const Loader* loader;
    /// The record gets the mean of this over the timed steps.
    double flops_per_image;
  };

  /// What a rank's hardware can tell, whichever back end runs on it.
  struct Hardware {
    const World& world;
    std::string gpu_uuid;
    std::optional<Peak> peak;
  };

  /// Collective. Writes the first record, or throws SharedError.
  Recorder(const OutputOptions& output, Communicator& ranks, Stopwatch since_start, Record record,
           Measured measured, const Hardware& hardware);

  Record& record() { return record_; }
  const Record& record() const { return record_; }
  const std::filesystem::path& path() const { return path_; }

  /// Goes on with another back end and loader. No step may be timed meanwhile.
  void measure(Measured measured) {
    measured_ = measured;
    plan_ends_.push_back(record_.step_seconds.size());
  }

  // Steps are timed back to back, so that whatever happens between two of them counts.
  void start_timing();
  /// Returns the step's seconds.
  double count_step();
  void stop_timing();
  /// Drops the steps that were timed so far.
  void discard_warmup();
  /// Returns each timed step's images a second, scaled so that every image size has the run's mean speed.
  /// Their spread is then the machine's, and not the schedule's.
  std::vector<double> step_rates() const;

  /// Returns whether it is time for publish(). Only rank 0 says yes.
  bool is_due() const;
  /// Collective. A record that cannot be written gets a warning, since the run is worth more.
  void publish();
  /// Collective. Throws SharedError if a completed run's record cannot be written.
  void finish(Status status);
  /// This is not collective, so it keeps the timings that were last published.
  void fail(const std::string& message);

 private:
  void collect_phases();
  void gather(Status status);
  void update_energy();
  void write();
  void write_or_warn();

  Communicator& ranks_;
  Stopwatch since_start_;
  Measured measured_;
  std::optional<Peak> peak_;
  EnergyMeter energy_;
  bool has_warned_of_data_wait_ = false;
  Record record_;
  std::filesystem::path path_;
  bool timing_ = false;
  bool has_timed_ = false;
  std::size_t steps_ = 0;
  std::vector<std::size_t> plan_ends_;  ///< The steps that had been timed at each measure().
  PhaseSeconds phases_{};
  Stopwatch in_step_;
  Stopwatch since_written_;
};

/// Sets started_at, and returns where the record goes. Rank 0 calls it. Throws InputError if that cannot be
/// written.
std::filesystem::path begin_record(const OutputOptions& output, Record& record);

/// Throws as begin_record() does.
void require_writable_record(const OutputOptions& output);

/// Prints the share of peak, if it is known, and the energy.
void print_peak_and_energy(const Record& record);

/// These print the closing lines of Horovod's benchmark: the record's throughput, and 1.96 standard
/// deviations of `samples`, which are throughputs of all ranks together.
void print_rate_per_rank(const Record& record, std::span<const double> samples);
void print_total_rate(const Record& record, std::span<const double> samples);

}  // namespace trainer

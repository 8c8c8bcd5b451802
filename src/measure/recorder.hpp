#pragma once

#include <span>

#include "data/loader.hpp"
#include "measure/energy.hpp"
#include "measure/record_file.hpp"
#include "support/progress.hpp"

namespace trainer {

enum class PeakSource { measured, specification, given };
constexpr auto names_of(PeakSource /*tag*/) { return std::array{"measured", "specification", "given"}; }

/// The most arithmetic that some hardware can do.
struct Peak {
  double flops_per_second = 0;
  PeakSource source = PeakSource::measured;
};

/// Takes the steps' seconds at each image size, and returns each step's images a second, scaled so that every
/// size has the mean rate. Their spread is then the machine's, and not the schedule's.
std::vector<double> rates_around(double mean_rate, const std::vector<std::vector<double>>& step_seconds);

/// Times steps, and keeps the record current with them.
class Recorder : public RecordFile {
 public:
  struct Measured {
    Backend* backend;
    /// If this is set, rank 0 warns once when any rank waits long for its images.
    const Loader* loader;
    /// The record gets the mean of this over the timed steps.
    double flops_per_image;
    std::size_t images_per_step;
    /// These say which faster paths this rank has given up. Rank 0 warns of the first few.
    const std::vector<std::string>* notes;
    std::size_t resident_bytes;
  };

  /// Collective, and throws as a RecordFile does. `gpu_uuid` and `peak` are this rank's.
  Recorder(const OutputOptions& output, const Job& job, Record record, Measured measured,
           const std::string& gpu_uuid, std::optional<Peak> peak);

  /// Goes on with another back end and loader. No step may be timed meanwhile.
  void measure(Measured measured) {
    measured_ = measured;
    step_seconds_.emplace_back();
  }

  // Steps are timed back to back, so that whatever happens between two of them counts.
  void start_timing();
  /// Returns the step's seconds.
  double count_step();
  /// Counts work that was done ahead for all steps, each of which then bears an equal share of it. Returns
  /// its seconds.
  double count_preparation(double flops);
  void stop_timing();
  /// Drops the steps that were timed so far, unless a preparation's arithmetic came before them.
  void discard_warmup();

  /// Returns rates_around() the record's throughput.
  std::vector<double> step_rates() const {
    return rates_around(record_.throughput.value().images_per_second, steps_with_preparation());
  }

  /// Returns whether it is time for publish(). Only rank 0 says yes.
  bool is_due() const;
  /// Collective. It writes as write_or_warn() does.
  void publish();
  /// Collective. Throws SharedError if a completed run's record cannot be written.
  void finish(Status status);

 private:
  std::vector<std::vector<double>> steps_with_preparation() const;
  void collect_phases();
  void gather(Status status);
  void update_energy();

  Measured measured_;
  std::optional<Peak> peak_;
  EnergyMeter energy_;
  FirstWarnings notes_;
  bool has_warned_of_data_wait_ = false;
  bool has_warned_of_link_ = false;
  bool timing_ = false;
  bool has_timed_ = false;
  std::size_t steps_ = 0;
  double step_flops_ = 0;  ///< It is the sum over the steps, for one image of each.
  double preparation_seconds_ = 0, preparation_flops_ = 0;
  std::vector<std::vector<double>> step_seconds_{
      std::vector<double>()};  ///< Rank 0 has a list for each measure().
  PhaseSeconds phases_{};
  Stopwatch in_step_;
};

// The record must have a throughput for these.

/// Prints the share of peak, if it is known, and the energy.
void print_peak_and_energy(const Record& record);

/// These print the closing lines of Horovod's benchmark: the record's throughput, and 1.96 standard
/// deviations of `samples`, which are throughputs of all ranks together.
void print_rate_per_rank(const Record& record, std::span<const double> samples);
void print_total_rate(const Record& record, std::span<const double> samples);

}  // namespace trainer

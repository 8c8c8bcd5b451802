#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/records/measurements.hpp"

// These types hold what the report keeps of a run record (docs/record.md). All text has passed through
// printable(), and a field that the record lacks is empty or 0.

namespace trainer::report {

/// Two runs' speeds may be compared only if their workloads and their batches are equal.
struct Workload {
  std::string command;
  std::string model;
  long parameters = 0;
  long image_size = 0;
  long classes = 0;
  std::string precision;
  std::string backend;
  std::string processor;  ///< This names the GPU's model on GPUs, and else the CPU's.
  std::string instruction_set;
  std::string cluster;
  std::string data;     ///< The path is empty on random data.
  std::string options;  ///< These labels come from describe_curve_options().
  std::string set;      ///< This is the name that --compare gave the run's folder.

  bool on_gpus() const { return backend == "cuda"; }
  auto operator<=>(const Workload&) const = default;
};

struct RunLayout {
  long nodes = 0;
  long ranks = 0;
  long threads = 0;  ///< Each rank has this many.
  auto operator<=>(const RunLayout&) const = default;
};

/// Only a `measured` run counts towards a curve.
enum class RunOutcome { measured, failed, unfinished, interrupted, emulated, oversubscribed, untimed };

enum StepPhase : std::size_t { compute, communication, data_wait, optimizer, other, phase_count };
/// Holds the seconds that a mean step spends in each phase.
using StepPhaseSeconds = std::array<double, phase_count>;

struct EpochMetrics {
  long index = 0;
  std::optional<double> train_loss, train_top1, val_loss, val_top1;
  bool operator==(const EpochMetrics&) const = default;
};

/// What a training took up to the end of an epoch, with its validations and without start-up.
struct TrainingCost {
  std::optional<double> seconds, node_seconds, flops;
};

/// Describes the communication among a run's ranks, on average over its steps.
struct GradientTraffic {
  double bytes = 0;               ///< A rank contributes this much to the sums of a mean step.
  double bytes_per_exchange = 0;  ///< This exceeds `bytes` if most steps have no exchange.
  bool is_16_bit = false;
  std::string algorithm;  ///< This is the algorithm that ran, so it is never "auto".
  double bucket_mb = 0;
  /// The sums are already under way for this fraction of a step's time outside communication.
  double overlap = 0;
  /// The previous step may still send its late buckets for this fraction of the same time.
  double late_overlap = 0;
  double late_share = 0;  ///< The late buckets hold this fraction of the bytes.
};

/// Holds the last row that `trainer allreduce` prints, which times all of a step's buckets together.
struct AllreduceResult {
  double bytes = 0, seconds = 0, bus_bytes_per_second = 0;
};

/// Says whether and when a run reached its --target-accuracy.
struct TimeToAccuracy {
  double top1 = 0;
  bool reached = false;
  std::optional<double> seconds;
};

struct RunProvenance {
  std::string started_at, version, commit, compiler, cpu, gpu;
  std::string job_id, job_name, partition, hosts, command_line;
  std::vector<std::string> libraries, modules;
};

/// Maps a flag's name, without its dashes, to its value.
using TrainingSettings = std::map<std::string, std::string>;

struct Run {
  std::string file;
  std::string name;
  std::string id;  ///< The jobs of one training have the same.
  RunOutcome outcome = RunOutcome::measured;
  std::string error;
  Workload workload;
  RunLayout layout;
  long compute_units = 0;  ///< This counts GPUs on GPUs, and else cores.
  bool is_strong_scaling = false;
  long batch = 0;  ///< Each rank's batch has this many images.
  long global_batch = 0;
  long train_images = 0;
  long data_classes = 0;
  // The timings of an emulated run are never read, so that no output can show them.
  std::optional<double> images_per_second;
  std::optional<StepPhaseSeconds> phases;
  std::map<std::string, double> compute_by_host;  ///< Values are seconds a step, averaged over ranks.
  std::vector<std::string> hosts;                 ///< They are sorted.
  long node_kinds = 0;
  GradientTraffic traffic;
  std::optional<RunEnergy> energy;
  std::optional<ShareOfPeak> share_of_peak;
  std::optional<AllreduceResult> allreduce;
  std::optional<IoResult> io;
  std::optional<ScreenResult> screen;
  std::optional<TimeToAccuracy> target;
  std::vector<EpochMetrics> epochs;
  std::vector<TrainingCost> costs;  ///< There is one for each epoch.
  std::string validation_data;
  TrainingSettings settings;
  RunProvenance provenance;
};

/// Accepts any bytes. Throws InputError with the reason unless they are a valid record of a known format.
Run parse_record(std::string_view bytes);

std::string_view name_of(RunOutcome outcome);
std::string_view name_of(StepPhase phase);

}  // namespace trainer::report

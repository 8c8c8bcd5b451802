#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/record.hpp"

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
  std::string options;  ///< These name the options that change the speed, and are not at their defaults.
  std::string set;      ///< This is the name that --compare gave the run's folder.

  bool on_gpus() const { return is_gpu_backend(backend); }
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

/// Describes the communication among a run's ranks, on average over its steps.
struct GradientTraffic {
  double bytes = 0;               ///< A rank contributes this much to the sums of a mean step.
  double bytes_per_exchange = 0;  ///< This is one buffer, whether or not every step sends it.
  bool is_16_bit = false;
  AllreduceAlgorithm algorithm = AllreduceAlgorithm::hierarchical;
  std::string bucket_mb;
  /// The sums are already under way for this fraction of a step's time outside communication.
  double overlap = 0;
  /// The previous step may still send its late buckets for this fraction of the same time.
  double late_overlap = 0;
  double late_share = 0;  ///< The late buckets hold this fraction of the bytes.
};

/// A record, with what the report needs to compare it with others. A number that the record lacks is 0.
struct Run {
  /// Its lists of ranks are dropped, since they may have megabytes, and so are all timings of an emulated
  /// run, so that no output can show them.
  Record record;
  std::string file;
  std::string name;
  RunOutcome outcome = RunOutcome::measured;
  Workload workload;
  RunLayout layout;
  long compute_units = 0;  ///< This counts GPUs on GPUs, and else cores.
  bool is_strong_scaling = false;
  long batch = 0;  ///< Each rank's batch has this many images.
  long global_batch = 0;

  std::optional<double> images_per_second;
  std::optional<StepPhaseSeconds> phases;
  std::map<std::string, double> compute_by_host;  ///< Values are seconds a step, averaged over ranks.
  std::vector<std::string> hosts;                 ///< They are sorted.
  GradientTraffic traffic;
  RunDescription spec;  ///< A training has what decides its accuracy.

  /// Returns SLURM's list of its nodes, or else the first few.
  std::string host_list() const;
};

/// Returns texts such as "onednn 3.13".
std::vector<std::string> libraries_of(const Run& run);

/// Throws InputError if a measured run lacks what a curve needs.
Run summarize_record(Record record);

std::string_view name_of(RunOutcome outcome);
std::string_view name_of(StepPhase phase);

}  // namespace trainer::report

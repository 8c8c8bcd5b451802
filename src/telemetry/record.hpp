// The run record, which docs/record.md describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/choices.hpp"
#include "config/setting.hpp"
#include "telemetry/provenance.hpp"
#include "telemetry/screen_summary.hpp"

namespace trainer {

struct Placement {
  int local_rank = 0;
  std::string host;
  std::string cpus;
  int threads = 1;
  std::string device;
};

/// The hosts whose ranks compute on the same hardware. A host whose ranks differ is of several kinds.
struct NodeKind {
  std::string cpu;
  std::string gpu;              ///< It is empty on CPUs.
  std::string instruction_set;  ///< The instruction set that the kernels use.
  std::vector<std::string> hosts;

  /// Returns a text such as "AMD EPYC 9654, avx512_core_bf16 on nid1, nid2, nid3 and 13 more".
  std::string description() const;
};

struct JobLayout {
  std::string backend;
  std::string discovery;
  int nodes = 1;
  bool oversubscribed = false;
  bool emulated = false;
  std::vector<Placement> placement;  ///< One for each rank, in order.
  std::vector<NodeKind> node_kinds;  ///< In the order of their first ranks.
  /// The algorithm that sums the gradients, which is never `automatic`. One rank has none.
  std::optional<AllreduceAlgorithm> allreduce_algorithm;

  /// Returns the field's distinct values, joined by " + ".
  std::string list_of(std::string NodeKind::* field) const;
};

enum class PeakSource { measured, specification, given };
constexpr auto names_of(PeakSource /*tag*/) { return std::array{"measured", "specification", "given"}; }

/// The most arithmetic that some hardware can do.
struct Peak {
  double flops_per_second = 0;
  PeakSource source = PeakSource::measured;
};

/// What all nodes took during the timed part of a run.
struct Energy {
  double joules = 0;
  double mean_watts = 0;
  double seconds = 0;
  std::string source;  ///< It is "cray", "nvml", "rapl" or "nvml+rapl".
  std::string covers;
  std::optional<double> joules_per_image;
  /// Only a finished training has it. Images that were not timed in this job count at this job's rate.
  std::optional<double> kwh_to_solution;
};

/// Holds the mean seconds of one rank's phases in a step, and its memory.
struct RankMetrics {
  double data_wait = 0;
  double forward = 0;
  double backward = 0;
  double communication = 0;
  double optimizer = 0;
  double peak_rss_mb = 0;
  double device_memory_mb = 0;
  bool is_bound_by_reads = false;  ///< The loader waits longer for files than it takes to decode them.
  std::optional<Peak> peak;
};

struct Accuracy {
  double loss = 0;
  double top1 = 0;
  double top5 = 0;
  std::size_t images = 0;
};

struct EpochSummary {
  int epoch = 0;  ///< Epochs count from 1.
  double seconds = 0;
  double learning_rate = 0;
  Accuracy training;
  std::optional<Accuracy> validation;
  double validation_seconds = 0;
  int image_size = 0;       ///< The size that it trained at, or 0 if the checkpoint does not say.
  double flops = 0;         ///< Of training, as Network::training_flops() counts them, or 0 likewise.
  double node_seconds = 0;  ///< Of training and validation, or 0 likewise.

  /// The slack is for rounding, which can put 62.8% above 6280 of 10000.
  bool reaches(std::optional<double> top1) const {
    return top1 && validation && validation->top1 >= *top1 - 1e-12;
  }
};

/// Returns the first epoch with the highest validation top-1, or null if none was validated.
inline const EpochSummary* best_epoch(const std::vector<EpochSummary>& epochs) {
  const EpochSummary* best = nullptr;
  for (const EpochSummary& epoch : epochs) {
    if (epoch.validation && (best == nullptr || epoch.validation->top1 > best->validation->top1))
      best = &epoch;
  }
  return best;
}

/// How far a training has come.
struct TrainingProgress {
  std::uint64_t run = 0;  ///< All the jobs of one run have the same number.
  double epochs = 0;
  std::optional<double> seconds_left;
};

/// The result of `trainer eval` or `trainer predict`.
struct EvaluationSummary {
  Accuracy accuracy;
  double seconds = 0;
  bool has_labels = true;  ///< Without labels, only the number of images means anything.
};

/// A row of `trainer allreduce`.
struct AllreduceTiming {
  std::size_t bytes = 0;
  int buckets = 1;
  double seconds = 0;
  double bus_bytes_per_second = 0;
  std::size_t wrong = 0;
};

/// One pass of `trainer io`, over all ranks.
struct IoPass {
  std::size_t images = 0;
  double images_per_second = 0;
  double bytes_per_second = 0;
  double median_read_seconds = 0;
  double p99_read_seconds = 0;
  double max_read_seconds = 0;
};

/// The result of `trainer io`.
struct IoSummary {
  IoPass reading;  ///< The files are only read.
  IoPass loading;  ///< They are read, decoded and cropped, as in training.
  bool is_bound_by_reads = false;
  std::vector<double> images_per_second_by_rank;  ///< These are the loader's.
};

struct TimeToTarget {
  int epoch = 0;
  double seconds = 0;  ///< Training and validation, in all of the run's jobs together.
  double training_seconds = 0;
};

/// Returns the time to the end of the first epoch that reaches `top1`, if one does.
std::optional<TimeToTarget> time_to_target(const std::vector<EpochSummary>& epochs, double top1);

struct DataSummary {
  std::size_t train_images = 0;
  std::size_t val_images = 0;
  std::size_t classes = 0;
  std::size_t skipped_images = 0;
};

enum class Status { running, completed, interrupted, failed };
constexpr auto names_of(Status /*tag*/) {
  return std::array{"running", "completed", "interrupted", "failed"};
}

struct Record {
  std::string command;
  Status status = Status::running;
  std::string error;
  std::string started_at;
  double wall_seconds = 0;
  Settings config;
  JobLayout layout;
  std::size_t parameters = 0;
  std::size_t gradient_bytes = 0;
  std::size_t late_gradient_bytes = 0;
  double flops_per_image = 0;
  std::optional<DataSummary> data;
  std::size_t images_per_step = 0;
  std::vector<double> step_seconds;  ///< One for each timed step.
  std::vector<RankMetrics> ranks;    ///< It is empty until a step has been timed.
  std::vector<EpochSummary> epochs;
  std::optional<TrainingProgress> progress;
  std::optional<double> target_top1;
  std::optional<EvaluationSummary> evaluation;
  std::vector<AllreduceTiming> allreduce;
  std::optional<IoSummary> io;
  std::optional<ScreenSummary> screen;
  std::optional<Energy> energy;
  Provenance provenance;

  double images_per_second() const;
  /// Returns the sum of the ranks' peaks. There is none if one is unknown, or if ranks share their cores.
  std::optional<Peak> peak() const;
  /// The record must have a peak().
  double share_of_peak() const;
};

std::string to_json_text(const Record& record);

}  // namespace trainer

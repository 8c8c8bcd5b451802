// The run record, which docs/record.md describes.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "telemetry/provenance.hpp"

namespace trainer {

using Setting = std::variant<bool, long, double, std::string>;
using Settings = std::map<std::string, Setting>;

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
  std::string gpu;              ///< Empty on CPUs
  std::string instruction_set;  ///< The one in use
  std::vector<std::string> hosts;

  /// Such as "AMD EPYC 9654, avx512_core_bf16 on nid1, nid2, nid3 and 13 more".
  std::string description() const;
};

struct Layout {
  std::string backend;
  std::string discovery;
  int nodes = 1;
  bool oversubscribed = false;
  bool emulated = false;
  std::vector<Placement> placement;  ///< By rank
  std::vector<NodeKind> node_kinds;  ///< In the order of their first ranks

  /// The field's distinct values, joined by " + ".
  std::string list_of(std::string NodeKind::* field) const;
};

/// One rank's mean step.
struct RankMeasure {
  double data_wait = 0;
  double forward = 0;
  double backward = 0;
  double communication = 0;
  double optimizer = 0;
  double peak_rss_mb = 0;
  double device_memory_mb = 0;
  bool is_bound_by_reads = false;  ///< Its loader waits longer for files than it takes to decode them
};

struct Accuracy {
  double loss = 0;
  double top1 = 0;
  double top5 = 0;
  std::size_t images = 0;
};

struct EpochSummary {
  int epoch = 0;  ///< From 1
  double seconds = 0;
  double learning_rate = 0;
  Accuracy training;
  std::optional<Accuracy> validation;
  double validation_seconds = 0;

  /// Never 0. The slack is for rounding, which can put 62.8% above 6280 of 10000.
  bool reaches(double top1) const { return top1 > 0 && validation && validation->top1 >= top1 - 1e-12; }
};

/// The result of `trainer eval`.
struct EvaluationSummary {
  Accuracy accuracy;
  double seconds = 0;
};

/// A row of `trainer allreduce`.
struct AllreduceTiming {
  std::size_t bytes = 0;
  int buckets = 1;
  double seconds = 0;
  double bus_bytes_per_second = 0;
  std::size_t wrong = 0;
};

struct TimeToTarget {
  int epoch = 0;
  double seconds = 0;  ///< Of training and validation, in all of the run's jobs
  double training_seconds = 0;
};

/// Up to the end of the first epoch that reaches `top1`, if one does.
std::optional<TimeToTarget> time_to_target(const std::vector<EpochSummary>& epochs, double top1);

struct DataSummary {
  std::size_t train_images = 0;
  std::size_t val_images = 0;
  std::size_t classes = 0;
  std::size_t skipped_images = 0;
};

enum class Status { running, completed, interrupted, failed };

struct Record {
  std::string command;
  Status status = Status::running;
  std::string error;
  std::string started_at;
  double wall_seconds = 0;
  Settings config;
  Layout layout;
  std::size_t parameters = 0;
  std::size_t gradient_bytes = 0;
  std::size_t late_gradient_bytes = 0;
  double flops_per_image = 0;
  std::optional<DataSummary> data;
  std::size_t images_per_step = 0;
  std::vector<double> step_seconds;  ///< Of each timed step
  std::vector<RankMeasure> ranks;    ///< Empty until a step has been timed
  std::vector<EpochSummary> epochs;
  double target_top1 = 0;  ///< 0 without one
  std::optional<EvaluationSummary> evaluation;
  std::vector<AllreduceTiming> allreduce;
  Provenance provenance;

  double images_per_second() const;
};

std::string to_json_text(const Record& record);

}  // namespace trainer

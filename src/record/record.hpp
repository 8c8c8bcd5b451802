// The run record. Each member is the field of its name, which docs/record.md describes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/run_spec.hpp"
#include "support/fields.hpp"

namespace trainer {

struct Placement {
  int rank = 0, local_rank = 0;
  std::string host, cpus;
  int threads = 0;
  Omissible<std::string> device;
  TRAINER_FIELDS(rank, local_rank, host, cpus, threads, device)
};

/// The hosts whose ranks compute on the same hardware. A host whose ranks differ is of several kinds.
struct NodeKind {
  std::string cpu;
  Omissible<std::string> gpu;
  std::string instruction_set;
  std::vector<std::string> hosts;
  TRAINER_FIELDS(cpu, gpu, instruction_set, hosts)

  /// Returns a text such as "AMD EPYC 9654, avx512_core_bf16 on nid1, nid2, nid3 and 13 more".
  std::string description() const;
};

/// Returns whether a back end of this name computes on GPUs.
inline bool is_gpu_backend(std::string_view name) {
  return !name.empty() && name != name_of(BackendKind::cpu) && name != name_of(BackendKind::automatic);
}

struct JobLayout {
  std::string backend, discovery;
  int nodes = 0, ranks = 0, threads_per_rank = 0;
  bool oversubscribed = false, emulated = false;
  std::vector<Placement> placement;                       ///< One for each rank, in order.
  std::vector<NodeKind> node_kinds;                       ///< In the order of their first ranks.
  std::optional<AllreduceAlgorithm> allreduce_algorithm;  ///< It is never `automatic`. One rank has none.
  TRAINER_FIELDS(backend, discovery, nodes, ranks, threads_per_rank, oversubscribed, emulated, placement,
                 node_kinds, allreduce_algorithm)

  bool on_gpus() const { return is_gpu_backend(backend); }
};

struct ModelSummary {
  long parameters = 0, gradient_bytes = 0, late_gradient_bytes = 0;
  std::optional<double> summed_bytes_per_step;
  double flops_per_image = 0;
  TRAINER_FIELDS(parameters, gradient_bytes, late_gradient_bytes, summed_bytes_per_step, flops_per_image)
};

struct DataSummary {
  long train_images = 0, val_images = 0;
  int classes = 0;
  long skipped_images = 0;
  TRAINER_FIELDS(train_images, val_images, classes, skipped_images)
};

struct Distribution {
  double min = 0, median = 0, mean = 0, p90 = 0, p99 = 0, max = 0;
  TRAINER_FIELDS(min, median, mean, p90, p99, max)
};

struct Throughput {
  double images_per_second = 0, flops_per_second = 0;
  long timed_steps = 0;
  Distribution step_seconds;
  std::optional<double> peak_flops_per_second, share_of_peak;
  Omissible<std::string> peak_source;
  TRAINER_FIELDS(images_per_second, flops_per_second, timed_steps, step_seconds, peak_flops_per_second,
                 share_of_peak, peak_source)
};

struct PhaseSummary {
  double data_wait = 0, forward = 0, backward = 0, communication = 0, optimizer = 0;
  TRAINER_FIELDS(data_wait, forward, backward, communication, optimizer)
};

struct RankSummary {
  int rank = 0;
  std::string host;
  double compute_seconds = 0;
  long peak_rss_mb = 0;
  std::optional<double> device_busy;
  std::optional<long> device_memory_mb;
  std::optional<double> resident_mb;
  Omissible<std::string> launching;
  Omissible<std::vector<std::string>> notes;
  TRAINER_FIELDS(rank, host, compute_seconds, peak_rss_mb, device_busy, device_memory_mb, resident_mb,
                 launching, notes)
};

/// What all nodes took during the timed part of a run.
struct Energy {
  double joules = 0, mean_watts = 0, seconds = 0;
  std::string source, covers;
  std::optional<double> joules_per_image;
  std::optional<double>
      kwh_to_solution;  ///< Images that were not timed in this job count at this job's rate.
  TRAINER_FIELDS(joules, mean_watts, seconds, source, covers, joules_per_image, kwh_to_solution)
};

struct EpochSummary {
  int epoch = 0;
  double seconds = 0, learning_rate = 0;
  std::optional<double> train_loss, train_top1, train_top5;
  long train_images = 0;
  std::optional<double> val_loss, val_top1, val_top5, val_seconds;
  std::optional<long> val_images;
  // The checkpoint of an earlier release does not have these.
  std::optional<int> image_size;
  std::optional<double> flops, node_seconds;
  /// It is set if --allow-changes changed the run afterwards, so that its score does not compete.
  std::optional<bool> before_changes;
  /// It is set if the run chooses its best epoch by this mean of the classes' top-1.
  std::optional<double> val_class_mean;
  TRAINER_FIELDS(epoch, seconds, learning_rate, train_loss, train_top1, train_top5, train_images, val_loss,
                 val_top1, val_top5, val_seconds, val_images, image_size, flops, node_seconds, before_changes,
                 val_class_mean)

  /// The slack is for rounding, which can put 62.8% above 6280 of 10000.
  bool reaches(std::optional<double> top1) const {
    return top1 && !before_changes && val_top1 >= *top1 - 1e-12;
  }
};

/// Returns the first epoch with the highest class mean, or else validation top-1, of those that compete, or
/// null.
const EpochSummary* best_epoch(std::span<const EpochSummary> epochs);

/// What some epochs took, with their validations. A sum is unknown if an epoch lacks its term.
struct TrainingCost {
  std::optional<double> seconds, training_seconds, node_seconds, flops;
};
TrainingCost cost_of(std::span<const EpochSummary> epochs);

struct TrainingProgress {
  std::string run;  ///< All the jobs of one run have the same.
  double epochs = 0;
  std::optional<double> seconds_left;
  TRAINER_FIELDS(run, epochs, seconds_left)
};

/// What a job of a run had otherwise than the one before.
struct RunChange {
  long steps = 0;  ///< This many were done before it.
  std::string name, before, now;
  TRAINER_FIELDS(steps, name, before, now)
};

/// What ended one launch of a job's ranks, or kept a node out of it.
struct JobFault {
  std::string cause;
  std::vector<std::string> nodes;  ///< These were suspected or found bad.
  std::string action;
  long saved_steps = 0;  ///< The last checkpoint had this many.
  long lost_steps = 0;
  /// These are of the training that had to be repeated, and of the job's time without training.
  double lost_seconds = 0, idle_seconds = 0;
  double node_seconds = 0;
  TRAINER_FIELDS(cause, nodes, action, saved_steps, lost_steps, lost_seconds, idle_seconds, node_seconds)
};

struct TimeToTarget {
  double top1 = 0;
  bool reached = false;
  std::optional<int> epoch;
  std::optional<double> seconds, training_seconds;
  TRAINER_FIELDS(top1, reached, epoch, seconds, training_seconds)
};
TimeToTarget time_to_target(std::span<const EpochSummary> epochs, double top1);

struct Confusion {
  std::string prediction;
  long images = 0;
  TRAINER_FIELDS(prediction, images)
};

/// A class that was never predicted has a precision of 0.
struct ClassScore {
  std::string name;
  long images = 0;
  double precision = 0, recall = 0, f1 = 0;
  std::vector<Confusion> confusions;  ///< These are its commonest few, in order.
  TRAINER_FIELDS(name, images, precision, recall, f1, confusions)
};

struct Mistake {
  std::string file, label, prediction;
  double probability = 0, loss = 0;
  /// These are the bytes of a JPEG, percent-encoded, in lines that are within a reader's limit for a text.
  std::vector<std::string> picture;
  TRAINER_FIELDS(file, label, prediction, probability, loss, picture)
};

struct EvaluationSummary {
  long images = 0;
  double seconds = 0;
  std::optional<double> loss, top1, top5;  ///< Images without labels have none.
  // These tell of the user's data, so they are there only on request.
  std::optional<double> class_mean;
  Omissible<std::vector<ClassScore>> classes;
  Omissible<std::vector<Mistake>> mistakes;
  TRAINER_FIELDS(images, seconds, loss, top1, top5, class_mean, classes, mistakes)
};

struct AllreduceTiming {
  long bytes = 0;
  int buckets = 1;
  double seconds = 0, bus_bytes_per_second = 0;
  long wrong = 0;
  TRAINER_FIELDS(bytes, buckets, seconds, bus_bytes_per_second, wrong)
};

/// The slowest link between two ranks of a node, which are given by their local ranks.
struct LocalLink {
  std::string host;
  int local_rank = 0, partner = 0;
  double bytes_per_second = 0;
  TRAINER_FIELDS(host, local_rank, partner, bytes_per_second)
};

struct ReadSeconds {
  double median = 0, p99 = 0, max = 0;
  TRAINER_FIELDS(median, p99, max)
};

/// One pass of `trainer io`, over all ranks.
struct IoPass {
  long images = 0;
  double images_per_second = 0, megabytes_per_second = 0;
  ReadSeconds read_seconds;
  TRAINER_FIELDS(images, images_per_second, megabytes_per_second, read_seconds)
};

/// It begins with the fields of the whole loader's pass.
struct IoSummary {
  long images = 0;
  double images_per_second = 0, megabytes_per_second = 0;
  ReadSeconds read_seconds;
  IoPass reading_alone;
  std::string bound_by;
  std::vector<double> images_per_second_by_rank;
  TRAINER_FIELDS(images, images_per_second, megabytes_per_second, read_seconds, reading_alone, bound_by,
                 images_per_second_by_rank)
};

/// A node with several faults gets the latest of these that applies.
enum class NodeVerdict { ok, slow, wrong, hung };
constexpr auto names_of(NodeVerdict /*tag*/) { return std::array{"ok", "slow", "wrong", "hung"}; }

struct ScreenedNode {
  std::string host;
  Omissible<std::string> hardware;
  NodeVerdict verdict = NodeVerdict::ok;
  Omissible<std::string> reason;
  double images_per_second = 0;
  std::vector<double> images_per_second_over_time;
  std::optional<double> against_peers, against_baseline, end_over_start;
  std::string checksum;
  std::optional<double> link_bytes_per_second, mean_watts;
  std::optional<double> share_of_peak, memory_bytes_per_second;
  TRAINER_FIELDS(host, hardware, verdict, reason, images_per_second, images_per_second_over_time,
                 against_peers, against_baseline, end_over_start, checksum, link_bytes_per_second, mean_watts,
                 share_of_peak, memory_bytes_per_second)

  bool is_ok() const { return verdict == NodeVerdict::ok; }
};

/// Returns up to `most` nodes in their order. Of more, it returns the bad ones and the few slowest sound
/// ones.
std::vector<const ScreenedNode*> nodes_to_list(std::span<const ScreenedNode> all, std::size_t most);

struct HardwareSpeed {
  std::string name;
  double images_per_second_per_rank = 0;
  TRAINER_FIELDS(name, images_per_second_per_rank)
};

struct ScreenSummary {
  std::vector<std::string> exclude;
  std::vector<std::string> notes;  ///< These say what could not be checked, and what concerns all nodes.
  // A later screen may take these medians for its baseline.
  std::vector<HardwareSpeed> hardware;
  std::optional<double> link_bytes_per_second;
  Omissible<std::vector<std::string>>
      missing;  ///< These were sound in the baseline, and none took their place.
  TRAINER_FIELDS(exclude, notes, hardware, link_bytes_per_second, missing)
};

enum class CheckOutcome { passed, failed, skipped };
constexpr auto names_of(CheckOutcome /*tag*/) { return std::array{"passed", "failed", "skipped"}; }

/// One line of `trainer accept`'s verdict.
struct AcceptanceCheck {
  std::string name;
  CheckOutcome outcome = CheckOutcome::passed;
  std::string finding;
  Omissible<std::vector<std::string>> nodes;  ///< These failed it.
  TRAINER_FIELDS(name, outcome, finding, nodes)
};

/// Returns a text such as "Not accepted, for: nodes, checkpoints."
std::string verdict_of(std::span<const AcceptanceCheck> checks);

struct Provenance {
  std::string version, commit, compiler;
  std::map<std::string, std::string> libraries;
  std::string cpu;
  Omissible<std::string> gpu;
  std::string instruction_set;
  std::vector<std::string> command_line, modules;
  Omissible<std::string> process;  ///< This is rank 0's ProcessIdentity.
  Omissible<std::map<std::string, std::string>> slurm;
  TRAINER_FIELDS(version, commit, compiler, libraries, cpu, gpu, instruction_set, command_line, modules,
                 process, slurm)

  /// Returns an empty text outside a job.
  std::string from_slurm(const char* field) const { return slurm.contains(field) ? slurm.at(field) : ""; }
};

enum class Status { running, completed, interrupted, failed };
constexpr auto names_of(Status /*tag*/) {
  return std::array{"running", "completed", "interrupted", "failed"};
}

struct Record {
  int schema = 1;
  std::string command;
  std::optional<Status> status = Status::running;  ///< It is optional only to show a file that lacks it.
  Omissible<std::string> error;
  std::string started_at;
  double wall_seconds = 0;
  Settings config;
  std::optional<RunIdentity> identity;  ///< Releases up to 1.0.0 wrote none.
  JobLayout layout;
  ModelSummary model;
  std::optional<DataSummary> data;

  // These are absent until a step has been timed.
  std::optional<Throughput> throughput;
  std::optional<PhaseSummary> phase_seconds;
  Omissible<std::vector<RankSummary>> ranks;
  std::optional<long> peak_rss_mb;
  std::optional<Energy> energy;

  std::vector<EpochSummary> epochs;
  std::optional<EpochSummary> best;
  std::optional<TrainingProgress> progress;
  std::optional<TimeToTarget> target;
  Omissible<std::vector<RunChange>> changes;
  Omissible<std::vector<JobFault>> faults;

  std::optional<EvaluationSummary> evaluation;
  Omissible<std::vector<AllreduceTiming>> allreduce, message_sizes;
  Omissible<std::vector<LocalLink>> local_links;
  std::optional<IoSummary> io;
  Omissible<std::vector<ScreenedNode>> nodes;
  std::optional<ScreenSummary> screen;
  Omissible<std::vector<AcceptanceCheck>> checks;
  Provenance provenance;
  TRAINER_FIELDS(schema, command, status, error, started_at, wall_seconds, config, identity, layout, model,
                 data, throughput, phase_seconds, ranks, peak_rss_mb, energy, epochs, best, progress, target,
                 changes, faults, evaluation, allreduce, message_sizes, local_links, io, nodes, screen,
                 checks, provenance)

  /// Says what an option came to after the run's start, if the command has that option.
  void note(const AnyOption& option, const Setting& value);
  /// These return a field of `config`, or an empty text or 0 if there is none. The second throws InputError
  /// unless it is a number that any machine might have.
  std::string text(const std::string& key) const;
  double number(const std::string& key) const;
  /// Returns the run's RunSpec, as far as it matters for the aspect.
  RunDescription spec(Aspect aspect) const {
    return describe(config, identity.value_or(RunIdentity()), aspect);
  }
};

inline constexpr double joules_per_kwh = 3.6e6;

}  // namespace trainer

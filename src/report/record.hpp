#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the report keeps of a run record (docs/record.md). Text is printable, and what a record leaves out is
// empty or 0.

namespace trainer::report {

/// All that must be equal, beside the batch, before two runs' speeds may be compared.
struct Work {
  std::string command;
  std::string model;
  long parameters = 0;
  long image_size = 0;
  long classes = 0;
  std::string precision;
  std::string backend;
  std::string processor;  ///< The GPU's model on GPUs, else the CPU's.
  std::string instruction_set;
  std::string cluster;
  std::string data;     ///< Empty on random data.
  std::string options;  ///< The other flags that change what a step does.

  bool on_gpus() const { return backend == "cuda"; }
  auto operator<=>(const Work&) const = default;
};

struct Layout {
  long nodes = 0;
  long ranks = 0;
  long threads = 0;  ///< Per rank.
  auto operator<=>(const Layout&) const = default;
};

/// Only a `measured` run counts towards a curve.
enum class Outcome { measured, failed, unfinished, interrupted, emulated, oversubscribed, untimed };

enum Phase : std::size_t { compute, communication, data_wait, optimizer, other, phase_count };
/// Seconds of a mean step.
using Phases = std::array<double, phase_count>;

struct Epoch {
  long index = 0;
  std::optional<double> train_loss, train_top1, val_loss, val_top1;
  bool operator==(const Epoch&) const = default;
};

/// How a run's ranks exchange, on average over its steps.
struct Exchange {
  double bytes = 0;          ///< That a rank contributes to a step's sums.
  double bytes_at_once = 0;  ///< Of one exchange, which not every step may have.
  bool is_16_bit = false;
  std::string algorithm;  ///< Never "auto".
  double bucket_mb = 0;
  /// The part of a step's time outside communication in which the sums are already under way.
  double overlap = 0;
  /// The part in which the step before may still send its late buckets.
  double late_overlap = 0;
  double late_share = 0;  ///< Of the bytes, in those buckets.
};

/// The last row of `trainer allreduce`: all of a step's buckets.
struct Allreduce {
  double bytes = 0, seconds = 0, bus_bytes_per_second = 0;
};

/// Of --target-accuracy.
struct Target {
  double top1 = 0;
  bool reached = false;
  std::optional<double> seconds;
};

struct Provenance {
  std::string started_at, version, commit, compiler, cpu, gpu;
  std::string job_id, job_name, partition, hosts, command_line;
  std::vector<std::string> libraries, modules;
};

struct Run {
  std::string file;
  Outcome outcome = Outcome::measured;
  std::string error;
  Work work;
  Layout layout;
  long units = 0;  ///< GPUs on GPUs, else cores.
  bool strong = false;
  long batch = 0;  ///< Per rank.
  long global_batch = 0;
  long train_images = 0;
  // The timings. Those of an emulated run are never read, so that no output can show them.
  std::optional<double> images_per_second;
  std::optional<Phases> phases;
  std::map<std::string, double> compute_by_host;  ///< Seconds a step, averaged over the host's ranks.
  Exchange exchange;
  std::optional<Allreduce> allreduce;
  std::optional<Target> target;
  std::vector<Epoch> epochs;
  Provenance provenance;
};

/// Takes any bytes. Throws InputError, saying why, unless they are a sound record of a format that we know.
Run parse_record(std::string_view bytes);

std::string_view name_of(Outcome outcome);
std::string_view name_of(Phase phase);

}  // namespace trainer::report

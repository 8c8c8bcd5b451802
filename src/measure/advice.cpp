#include "measure/advice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace trainer {
namespace {

std::string remedy_for_data_wait(const Record& record, bool is_bound_by_reads) {
  if (is_bound_by_reads) {
    return fmt::format(
        "The file system is slow: raise --io-threads (now {}), read a pack (trainer pack), or give "
        "--node-local-storage",
        record.number("io_threads"));
  }
  // A CPU rank's share of decoding threads is small, and grows only with its cores.
  const char* more_threads = "start more ranks with fewer threads each";
  if (record.layout.on_gpus()) more_threads = "raise srun -c, and --num-workers if you gave it";
  if (record.number("num_workers") == 0) more_threads = "raise --num-workers";
  return fmt::format(
      "Decoding is slow on {} thread(s): {}, or store smaller images (trainer pack --max-side)",
      std::max(record.number("num_workers"), 1.0), more_threads);
}

}  // namespace

std::optional<std::string> advise_on_data_wait(const Record& record, long rank, double seconds,
                                               bool is_bound_by_reads) {
  // Less than this says more about the first batch of an epoch than about the loader.
  constexpr double least_seconds = 1;
  const Throughput& timed = record.throughput.value();
  const double share = seconds / timed.step_seconds.mean;
  if (timed.timed_steps * timed.step_seconds.mean < least_seconds || share <= 0.1) return std::nullopt;
  return fmt::format("waiting for data takes {:.0f}% of a step on rank {}. {}", 100 * share, rank,
                     remedy_for_data_wait(record, is_bound_by_reads));
}

std::optional<std::string> advise_on_slow_link(const Record& record, double seconds) {
  constexpr double least_seconds = 5, ten_gigabits = 1.25e9;
  const double step = record.throughput.value().step_seconds.mean;
  const double bytes = record.model.summed_bytes_per_step.value_or(0);
  if (record.layout.nodes < 2 || record.layout.oversubscribed || record.number("average_every") > 0 ||
      record.text("sync_batch_norm") == "true" || record.throughput->timed_steps * step < least_seconds ||
      seconds < step / 3 || bytes / step > ten_gigabits / 2)
    return std::nullopt;
  // An average takes about as long as this step would in fp32, and should add at most a tenth.
  const double period = std::min(10 * step * record.model.gradient_bytes / bytes / (step - seconds), 256.0);
  return fmt::format(
      "the link between the nodes holds this run back: it moves {:.2g} Gbit/s, and waiting for it takes "
      "{:.0f}% of a "
      "step. Give --average-every {} --outer-momentum 0.5",
      8e-9 * bytes / step, 100 * seconds / step, std::bit_ceil(static_cast<unsigned>(period)));
}

std::optional<std::string> advise_on_global_batch(std::size_t images, const BatchSplit& split) {
  constexpr std::size_t few_steps = 7;
  const std::size_t steps = images / split.images();
  const std::size_t dropped = images % split.images();
  const bool drops_many = 10 * dropped > images;
  if (steps > few_steps && !drops_many) return std::nullopt;
  return fmt::format(
      "the global batch of {} leaves only {} step(s) an epoch{}; lower --batch-size{}, or fix the total with "
      "--global-batch-size",
      split.images(), steps,
      drops_many
          ? fmt::format(", and drops {:.0f}% of the {} images from each", 100.0 * dropped / images, images)
          : "",
      split.batches > 1 ? " or --batches-per-allreduce" : "");
}

std::optional<std::string> advise_on_precision(const JobLayout& layout, Precision precision) {
  if (!layout.on_gpus() || precision == Precision::bf16 || precision == Precision::fp16) return std::nullopt;
  return fmt::format("this run is in {}; --mixed-precision is much faster on GPUs", name_of(precision));
}

std::optional<std::string> advise_on_node_kinds(const JobLayout& layout) {
  if (layout.node_kinds.size() < 2) return std::nullopt;
  std::vector<std::string> kinds;
  kinds.reserve(layout.node_kinds.size());
  for (const NodeKind& kind : layout.node_kinds) kinds.push_back(kind.description());
  return fmt::format(
      "the nodes differ, and the slowest sets the pace: {}. Choose one kind with sbatch --constraint",
      fmt::join(kinds, "; "));
}

}  // namespace trainer

#include "runtime/splits.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Sums a few files from all over the split. A bad one counts as empty here; the loader reports it.
std::uint64_t sample_checksum(const Dataset& dataset) {
  constexpr std::size_t samples = 8;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < samples; ++i) {
    try {
      sum = checksum(dataset.read(i * (dataset.size() - 1) / (samples - 1)), sum);
    } catch (const InputError&) {
      sum = checksum("", sum);
    }
  }
  return sum;
}

/// The same path can hold different files on different nodes.
void require_same_files(const Dataset& dataset, const std::string& path, const Job& job) {
  const Identity& self = job.world.identity();
  if (self.nodes == 1) return;
  const std::string own =
      self.local_rank == 0 || self.rank == 0 ? std::to_string(sample_checksum(dataset)) : "";
  const std::string first = broadcast_text(job.ranks, own);
  run_collectively(job.ranks, [&] {
    if (own.empty() || own == first) return;
    throw InputError(
        fmt::format("{} is missing on {} or holds other images than on rank 0's node; put the data set "
                    "on a shared file system, or the same copy on every node",
                    path, self.host));
  });
}

void stage(Dataset& dataset, const SplitRequest& request) {
  const Job& job = request.job;
  Watchdog& watchdog = request.watchdog;
  std::optional<Progress> progress;
  const auto on_progress = [&](std::size_t done) {
    watchdog.heartbeat();
    if (job.signals.received()) {
      throw Error("a signal came while the data was being staged; run the same command again",
                  ExitCode::stopped_early);
    }
    if (progress) progress->show(done);
  };
  const auto run_on_ranks_with = [&](bool has_work, const std::function<void()>& work) {
    run_collectively(job.ranks, [&] {
      if (has_work) {
        watchdog.begin({"staging the data", Activity::Kind::unbounded_work});
        work();
      }
      watchdog.begin({"staging the data", Activity::Kind::unbounded_wait});
    });
  };

  std::uint64_t stamp = 0;
  run_on_ranks_with(job.ranks.is_root(), [&] { stamp = dataset.stamp({request.read_ahead, on_progress}); });
  job.ranks.broadcast(std::as_writable_bytes(std::span(&stamp, 1)), 0);
  if (job.ranks.is_root()) progress.emplace("Staging", dataset.size());
  run_on_ranks_with(job.world.identity().local_rank == 0, [&] {
    dataset.stage(request.options.root_dir(), stamp, {request.read_ahead, on_progress});
  });
  watchdog.begin({"opening the staged data"});
  run_collectively(job.ranks, [&] { dataset.use_staged(request.options.root_dir()); });
}

Dataset open_split(const std::string& path, const std::vector<std::string>& classes,
                   const SplitRequest& request) {
  const Job& job = request.job;
  request.watchdog.begin({"listing the data"});
  std::optional<Dataset> dataset;
  on_root(job.ranks, [&] {
    // Only a training set must have images of each of its classes.
    const bool trains_on_it = path == request.options.train_dir();
    dataset = classes.empty() && !trains_on_it ? Dataset::open_with_own_classes(path)
                                               : Dataset::open(path, classes);
  });
  if (job.ranks.size() > 1) {
    const std::string index = broadcast_text(job.ranks, dataset ? dataset->serialize() : "");
    run_collectively(job.ranks, [&] {
      if (!dataset) dataset = Dataset::deserialize(index);
    });
  }
  require_same_files(*dataset, path, job);
  if (request.options.node_local_storage() && !request.dry_run) stage(*dataset, request);
  return std::move(*dataset);
}

}  // namespace

Splits open_splits(const SplitRequest& request, const std::vector<std::string>& classes) {
  const DataOptions& options = request.options;
  Splits splits;
  if (!options.train_dir().empty()) splits.training = open_split(options.train_dir(), {}, request);
  if (!options.val_dir().empty()) {
    splits.validation =
        open_split(options.val_dir(), splits.training ? splits.training->classes() : classes, request);
  }
  return splits;
}

}  // namespace trainer

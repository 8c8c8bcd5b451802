#include "engine/splits.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "data/holdout.hpp"
#include "data/images/decode.hpp"
#include "data/overlap.hpp"
#include "data/split_checks.hpp"
#include "data/storage/tree.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Sums a few files from all over the split. A bad one counts as empty here; the loader reports it.
std::uint64_t sample_checksum(const Dataset& dataset) {
  constexpr std::size_t samples = 8;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < samples; ++i)
    sum = checksum("", sum ^ image_checksum(dataset, i * (dataset.size() - 1) / (samples - 1)));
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
    dataset.stage(request.config.data.root_dir(), stamp, {request.read_ahead, on_progress});
  });
  watchdog.begin({"opening the staged data"});
  run_collectively(job.ranks, [&] { dataset.use_staged(request.config.data.root_dir()); });
}

/// Only rank 0 calls `open`.
Dataset open_split(const std::string& path, const std::function<Dataset()>& open,
                   const SplitRequest& request) {
  const Job& job = request.job;
  request.watchdog.begin({"listing the data"});
  std::optional<Dataset> dataset;
  on_root(job.ranks, [&] { dataset = open(); });
  if (job.ranks.size() > 1) {
    const std::string index = broadcast_text(job.ranks, dataset ? dataset->serialize() : "");
    run_collectively(job.ranks, [&] {
      if (!dataset) dataset = Dataset::deserialize(index);
    });
  }
  require_same_files(*dataset, path, job);
  if (request.config.data.node_local_storage() && !request.config.training.dry_run())
    stage(*dataset, request);
  return std::move(*dataset);
}

Dataset open_validation_images(const Config& config, const HeadClasses& head) {
  const DataOptions& options = config.data;
  const ListingOptions listing{options.val_labels(), options.label_column(), options.skip_bad_images()};
  if (config.command == Command::predict) return Dataset::open_unlabelled(options.images(), listing);
  try {
    Dataset dataset = Dataset::open_with_own_classes(options.val_dir(), listing);
    dataset.use_classes(head);
    return dataset;
  } catch (const MissingLabels&) {
    if (config.output.predictions().empty() || !config.output.confusion_matrix().empty()) throw;
    return Dataset::open_unlabelled(options.val_dir(), listing);
  }
}

void hold_out_validation(Splits& splits, const Config& config) {
  const Dataset& whole = splits.first();
  auto [kept, held_out] = hold_out(whole, config.data.val_fraction(), config.training.seed());
  if (held_out.size() == 0) {
    throw SharedError(
        fmt::format("no class of {} has two images, so --val-fraction can hold none out; add images",
                    whole.path().string()),
        ExitCode::bad_input);
  }
  if (splits.training) splits.training = std::move(kept);
  splits.validation = std::move(held_out);
}

/// Fills in what only the files' bytes can tell.
void inspect_images(Splits& splits, const SplitRequest& request) {
  constexpr std::size_t validation_images = 1024;
  ImageCosts& costs = splits.costs;
  const auto sample_of = [&](const std::optional<Dataset>& split, std::size_t count) {
    ImageSample sample = split ? sample_images(*split, count, request.read_ahead) : ImageSample();
    costs = {std::max(costs.mean_file_bytes, sample.costs.mean_file_bytes),
             std::max(costs.largest_file_bytes, sample.costs.largest_file_bytes),
             std::ranges::max(costs.costliest, sample.costs.costliest, {}, decoding_bytes)};
    return sample;
  };
  const ImageSample training = sample_of(splits.training, sampled_training_images);
  const ImageSample validation = sample_of(splits.validation, validation_images);
  splits.training_checksum = training.checksum();
  if (splits.training && splits.validation)
    warn_of_overlap({*splits.training, training}, {*splits.validation, validation});
}

}  // namespace

Splits open_splits(const SplitRequest& request, const HeadClasses& head) {
  const DataOptions& options = request.config.data;
  Splits splits{.reads = request.read_ahead};
  const auto open_training = [&] {
    Dataset dataset = Dataset::open(options.train_dir(), {}, {.skip_bad_images = options.skip_bad_images()});
    require_plausible_classes(dataset.index(), options.train_dir());
    return dataset;
  };
  const auto open_validation = [&] {
    const std::optional<Dataset>& training = splits.training;
    return open_validation_images(
        request.config, training ? HeadClasses{training->classes(), training->classes().size()} : head);
  };
  if (!options.train_dir().empty()) splits.training = open_split(options.train_dir(), open_training, request);
  if (const std::string& path = options.images().empty() ? options.val_dir() : options.images();
      !path.empty())
    splits.validation = open_split(path, open_validation, request);
  if (splits.images() == 0) return splits;
  if (options.val_fraction() > 0) hold_out_validation(splits, request.config);

  request.watchdog.begin({"reading a sample of the images"});
  on_root(request.job.ranks, [&] { inspect_images(splits, request); });
  request.job.ranks.broadcast(std::as_writable_bytes(std::span(&splits.costs, 1)), 0);
  return splits;
}

}  // namespace trainer

#include "engine/splits.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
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
    sum = chain_checksums(sum, dataset.image_checksum(i * (dataset.size() - 1) / (samples - 1)));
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

/// Collective. The ranks that have no work wait for as long as the others make progress.
void run_long_work(Communicator& ranks, Watchdog& watchdog, const char* name, bool has_work,
                   const std::function<void()>& work) {
  run_collectively(ranks, [&] {
    if (has_work) {
      watchdog.begin({name, Activity::Kind::unbounded_work});
      work();
    }
    watchdog.begin({name, Activity::Kind::unbounded_wait});
  });
  watchdog.begin({name});
}

/// `done` completes the phrase "the data was being".
PassOptions pass_options(const SplitRequest& request, const char* done, std::optional<Progress>& progress) {
  return {request.read_ahead, [&request, done, &progress](std::size_t images) {
            request.watchdog.heartbeat();
            if (request.job.signals.received()) {
              throw Error(
                  fmt::format("a signal came while the data was being {}; run the same command again", done),
                  ExitCode::stopped_early);
            }
            if (progress) progress->show(images);
          }};
}

void stage(Dataset& dataset, const SplitRequest& request) {
  Communicator& ranks = request.job.ranks;
  const std::string& root = request.config.data.root_dir();
  std::optional<Progress> progress;
  const PassOptions options = pass_options(request, "staged", progress);
  constexpr const char* name = "staging the data";
  std::uint64_t stamp = 0;
  run_long_work(ranks, request.watchdog, name, ranks.is_root(), [&] { stamp = stamp_of(dataset, options); });
  ranks.broadcast(std::as_writable_bytes(std::span(&stamp, 1)), 0);
  if (ranks.is_root()) progress.emplace("Staging", dataset.size());
  run_long_work(ranks, request.watchdog, name, request.job.world.identity().local_rank == 0,
                [&] { dataset.stage(root, stamp, options); });
  request.watchdog.begin({"opening the staged data"});
  run_collectively(ranks, [&] { dataset.use_staged(root, stamp); });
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
    if ((config.output.predictions().empty() && config.output.features().empty()) || analyses_errors(config))
      throw;
    return Dataset::open_unlabelled(options.val_dir(), listing);
  }
}

/// Collective. Each rank reads a part, and rank 0 gets them all.
Checksums gather_checksums(const Dataset& dataset, const SplitRequest& request) {
  Communicator& ranks = request.job.ranks;
  const auto first_of = [&](std::size_t rank) { return dataset.size() * rank / ranks.size(); };
  Checksums own, all;
  run_long_work(ranks, request.watchdog, "reading the images for --val-fraction", true, [&] {
    std::optional<Progress> unshown;
    PassOptions options = pass_options(request, "read", unshown);
    options.reads = affordable_reads(options.reads, dataset);
    own = read_checksums(dataset, first_of(ranks.rank()), first_of(ranks.rank() + 1), options);
  });
  for (const std::string& part :
       ranks.gather({reinterpret_cast<const char*>(own.data()), sizeof(std::uint64_t) * own.size()})) {
    const std::size_t before = all.size();
    all.resize(before + part.size() / sizeof(std::uint64_t));
    part.copy(reinterpret_cast<char*>(all.data() + before), part.size());
  }
  return all;
}

void hold_out_validation(Splits& splits, const SplitRequest& request, const EarlierStage& earlier) {
  const Dataset whole = splits.first();
  const Checksums contents = gather_checksums(whole, request);
  ByteWriter chosen;
  on_root(request.job.ranks, [&] {
    splits.seen.holdout = splits.training
                              ? choose_holdout(whole, contents, request.config.data.val_fraction(), earlier)
                              : find_holdout(whole, contents, earlier);
    chosen.numbers(splits.seen.holdout->places);
  });
  const std::vector<std::uint32_t> places =
      ByteReader(broadcast_text(request.job.ranks, chosen.take())).numbers();
  if (splits.training) splits.training = whole.subset(places_besides(places, whole.size()));
  splits.validation = whole.subset(places);
}

/// Fills in what only the files' bytes can tell.
void inspect_images(Splits& splits, const SplitRequest& request, const EarlierStage& earlier) {
  constexpr std::size_t validation_images = 1024, most_training_images = 8192;
  // The sample stays in the page cache, where it would hide a slow file system from `trainer io`.
  const std::size_t training_images = request.config.command == Command::io
                                          ? std::min(splits.images() / 100 + 1, most_training_images)
                                          : most_training_images;
  ImageTraits& traits = splits.traits;
  const auto sample_of = [&](const std::optional<Dataset>& split, std::size_t count) {
    ImageSample sample = split ? sample_images(*split, count, request.read_ahead) : ImageSample();
    traits = {std::max(traits.mean_file_bytes, sample.traits.mean_file_bytes),
              std::max(traits.largest_file_bytes, sample.traits.largest_file_bytes),
              std::ranges::max(traits.costliest, sample.traits.costliest, {}, decoding_bytes),
              traits.grey_range};
    traits.include(sample.traits.grey_range);
    return sample;
  };
  const ImageSample training = sample_of(splits.training, training_images);
  const ImageSample validation = sample_of(splits.validation, validation_images);
  splits.training_checksum = training.checksum();
  splits.validation_checksum = validation.checksum();
  splits.seen.trained = sample_of_trained(training, earlier.seen.trained);
  if (splits.training && splits.validation)
    require_no_overlap({*splits.training, training}, {*splits.validation, validation}, earlier);
}

}  // namespace

Splits open_splits(const SplitRequest& request, const HeadClasses& head, const EarlierStage& earlier) {
  const DataOptions& options = request.config.data;
  Splits splits{.reads = request.read_ahead};
  const auto open_training = [&] {
    Dataset dataset = Dataset::open(options.train_dir(), {}, {.skip_bad_images = options.skip_bad_images()});
    if (request.config.command == Command::train)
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
  std::vector<Dataset> to_survey;
  for (const std::optional<Dataset>* split : {&splits.training, &splits.validation}) {
    if (*split && request.config.command == Command::train && request.job.ranks.is_root())
      to_survey.push_back(**split);
  }
  if (options.val_fraction() > 0) hold_out_validation(splits, request, earlier);

  request.watchdog.begin({"reading a sample of the images"});
  on_root(request.job.ranks, [&] {
    inspect_images(splits, request, earlier);
    ReadAhead::Options reads = request.read_ahead;
    reads.threads = affordable_reads(reads.threads, splits.traits.mean_file_bytes);
    if (!to_survey.empty()) splits.survey = std::make_unique<FileSurvey>(std::move(to_survey), reads);
  });
  request.job.ranks.broadcast(std::as_writable_bytes(std::span(&splits.traits, 1)), 0);
  return splits;
}

void wait_for_survey(const Splits& splits, bool is_needed, Communicator& ranks, Watchdog& watchdog) {
  run_long_work(ranks, watchdog, "checking the data's files", ranks.is_root() && is_needed, [&] {
    while (!splits.survey->wait_for(std::chrono::seconds(1))) {
      if (splits.survey->has_advanced()) watchdog.heartbeat();
    }
  });
}

RunIdentity with_survey(RunIdentity identity, const Splits& splits) {
  const auto text_of = [](std::optional<std::uint64_t> sum) { return sum ? hexadecimal(*sum) : ""; };
  std::vector<SurveyedSplit> surveyed = splits.survey->result();
  surveyed.resize(2);
  identity.training_contents = text_of(surveyed[0].contents);
  identity.training_times = text_of(surveyed[0].times);
  identity.validation_contents = text_of(surveyed[1].contents);
  identity.validation_times = text_of(surveyed[1].times);
  return identity;
}

}  // namespace trainer

#include "checkpoint/checkpoint_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/files.hpp"
#include "support/progress.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

struct Candidate {
  fs::path path;
  int epoch = 0;
  std::size_t position = 0;
};

struct DamagedFile {
  fs::path path;
  std::string problem;
};

bool file_exists(const fs::path& path) {
  std::error_code unreachable;  // require_writable() reports that later.
  return fs::exists(path, unreachable);
}

bool are_of_one_run(const Candidate& a, const Candidate& b) {
  const std::optional<RunOrigin> first = peek_at_run(a.path), second = peek_at_run(b.path);
  return first && second && first->is_same_run(*second);
}

void warn_in_dry_run(const DamagedFile& file) {
  print_warning(fmt::format("a real run would skip and rename the damaged checkpoint {}: {}",
                            file.path.string(), file.problem));
}

void rename_as_damaged(const DamagedFile& file) {
  fs::path aside = file.path;
  do {
    aside += ".damaged";
  } while (file_exists(aside));
  std::error_code error;
  fs::rename(file.path, aside, error);
  if (error) {
    throw InputError(fmt::format("cannot use {}: {}. It cannot be renamed either: {}; move it away",
                                 file.path.string(), file.problem, error.message()));
  }
  print_warning(fmt::format("skipping the damaged checkpoint {}: {}. It is now {}", file.path.string(),
                            file.problem, aside.filename().string()));
}

}  // namespace

std::optional<FoundCard> peek_at_checkpoints(const Config& config) {
  const CheckpointNames names(config.checkpoints.format());
  std::vector<fs::path> paths;
  for (const int epoch : names.existing_epochs()) {
    if (epoch <= config.training.epochs()) paths.push_back(names.of_epoch(epoch));
  }
  paths.insert(paths.begin() + (paths.empty() ? 0 : 1), {names.mid_epoch(0), names.mid_epoch(1)});
  for (const fs::path& path : paths) {
    const std::optional<RunOrigin> origin = peek_at_run(path);
    if (std::optional<ModelCard> card = origin ? peek_at_weights(path) : std::nullopt)
      return FoundCard{path, std::move(*card), origin->began_in_script};
  }
  return std::nullopt;
}

CheckpointStore::CheckpointStore(const Config& config, ModelCard card, const CpuSet& cpus)
    : config_(config),
      card_(std::move(card)),
      network_(build_network(card_)),
      cpus_(cpus),
      names_(config.checkpoints.format()),
      lock_(config.training.dry_run()
                ? nullptr
                : std::make_unique<RunLock>(names_.lock(), "checkpoints", "--checkpoint-format", cpus)) {}

std::optional<Checkpoint> CheckpointStore::find_newest() {
  // An epoch's file is opened only if all later ones fail, since each holds the summaries of all before it.
  std::vector<Candidate> candidates;
  std::vector<DamagedFile> damaged;
  for (const int epoch : names_.existing_epochs()) {
    if (file_exists(names_.of_epoch(epoch))) candidates.push_back({names_.of_epoch(epoch), epoch});
  }
  for (const int slot : {0, 1}) {
    const fs::path path = names_.mid_epoch(slot);
    try {
      if (!file_exists(path)) continue;
      const RunState state = read_run_state(path, card_);
      candidates.push_back({path, state.epoch(), state.position});
    } catch (const MalformedFile& problem) {
      damaged.push_back({path, problem.what()});
    }
  }

  const auto progress = [](const Candidate& file) { return std::pair(file.epoch, file.position); };
  std::ranges::stable_sort(candidates, std::greater(), progress);
  const Candidate* past_the_end = nullptr;
  for (const Candidate& candidate : candidates) {
    if (progress(candidate) > progress({{}, config_.training.epochs(), 0})) {
      if (past_the_end == nullptr && peek_at_run(candidate.path)) past_the_end = &candidate;
      continue;
    }
    // Going on from an earlier checkpoint of that same run would only train its epochs again.
    if (past_the_end != nullptr && candidate.epoch < config_.training.epochs() &&
        are_of_one_run(candidate, *past_the_end))
      break;
    try {
      Checkpoint checkpoint = begins_as_torch_file(candidate.path)
                                  ? read_script_checkpoint(candidate.path, candidate.epoch, network_)
                                  : read_checkpoint(candidate.path, network_, card_);
      if (checkpoint.state.epoch() > config_.training.epochs()) {  // It was renamed.
        past_the_end = &candidate;
        break;
      }
      std::ranges::for_each(damaged, config_.training.dry_run() ? warn_in_dry_run : rename_as_damaged);
      newest_ = candidate.path;
      next_slot_ = newest_ == names_.mid_epoch(0) ? 1 : 0;
      if (past_the_end != nullptr) {
        print_warning(fmt::format("--epochs {} takes {}, although there is a later checkpoint, {}",
                                  config_.training.epochs(), newest_.string(), past_the_end->path.string()));
      }
      return checkpoint;
    } catch (const MalformedFile& problem) {
      damaged.push_back({candidate.path, problem.what()});
    }
  }

  if (past_the_end != nullptr) {
    throw InputError(
        fmt::format("{} is already past --epochs {}; raise that, or choose another "
                    "--checkpoint-format",
                    past_the_end->path.string(), config_.training.epochs()));
  }
  if (!damaged.empty()) {
    throw InputError(
        fmt::format("cannot use {}: {}. There is no whole checkpoint before it; to start anew, "
                    "move it away or choose another --checkpoint-format",
                    damaged[0].path.string(), damaged[0].problem));
  }
  return std::nullopt;
}

void CheckpointStore::require_writable() const {
  trainer::require_writable(names_.of_epoch(config_.training.epochs()), "--checkpoint-format");
}

void CheckpointStore::save(Checkpoint checkpoint) {
  wait();
  const bool ends_epoch = checkpoint.state.position == 0 && checkpoint.state.epoch() > 0;
  newest_ = ends_epoch ? names_.of_epoch(checkpoint.state.epoch())
                       : names_.mid_epoch(std::exchange(next_slot_, 1 - next_slot_));
  writing_ =
      std::async(std::launch::async, [=, this, path = newest_, checkpoint = std::move(checkpoint)]() mutable {
        cpus_.bind_this_thread();
        const std::uint64_t run = checkpoint.state.run;
        const int epoch = checkpoint.state.epoch();
        const bool finished = checkpoint.state.is_finished(config_);
        lock_->require_held();
        remove_partial_files(path);
        write_checkpoint(path, network_, card_, std::move(checkpoint));
        if (ends_epoch) remove_superseded(run, epoch, finished);
      });
}

bool CheckpointStore::is_writing() const {
  return writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

void CheckpointStore::wait() {
  if (writing_.valid()) writing_.get();
}

void CheckpointStore::remove_superseded(std::uint64_t run, int epoch, bool finished) const {
  const auto remove_if_own = [&](const fs::path& path) {
    try {
      std::error_code ignored;
      if (file_exists(path) && read_run_state(path, card_).run == run) fs::remove(path, ignored);
    } catch (const InputError&) {
      return;  // It may be another run's, so it stays.
    }
  };
  if (const std::optional<int> keep = config_.checkpoints.keep()) {
    for (const int old : names_.existing_epochs()) {
      if (old <= epoch - *keep) remove_if_own(names_.of_epoch(old));
    }
  }
  if (!finished) return;
  for (const int slot : {0, 1}) {
    remove_if_own(names_.mid_epoch(slot));
    remove_partial_files(names_.mid_epoch(slot));
  }
}

}  // namespace trainer

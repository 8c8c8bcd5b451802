#include "checkpoint/checkpoint_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "support/files.hpp"
#include "support/progress.hpp"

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

CheckpointNames::CheckpointNames(const std::string& format) {
  const std::size_t open = format.rfind("{epoch");
  const std::size_t close = format.find('}', open);
  bool valid = close != std::string::npos && format.find("{epoch") == open;
  if (valid) {
    before_ = format.substr(0, open);
    after_ = format.substr(close + 1);
    std::string_view spec = std::string_view(format).substr(open + 6, close - open - 6);
    if (spec.ends_with('d')) spec.remove_suffix(1);
    const bool padded = spec.size() == 3 && spec.starts_with(":0") &&
                        std::from_chars(&spec[2], &spec[2] + 1, width_).ec == std::errc();
    valid = padded || spec.empty() || spec == ":";
  }
  if (!valid) {
    throw InputError(
        fmt::format("--checkpoint-format {} needs {{epoch}} or {{epoch:03d}} in it once, as in "
                    "run/checkpoint-{{epoch}}.safetensors",
                    format));
  }
}

fs::path CheckpointNames::of_epoch(int epoch) const {
  return fmt::format("{}{:0{}}{}", before_, epoch, std::max(width_, 1), after_);
}

fs::path CheckpointNames::mid_epoch(int slot) const {
  return fmt::format("{}midway-{}{}", before_, slot == 0 ? 'a' : 'b', after_);
}

CheckpointStore::CheckpointStore(const CheckpointOptions& options, const TrainingOptions& training,
                                 ModelCard card, const CpuSet& cpus)
    : options_(options),
      training_(training),
      card_(std::move(card)),
      network_(build_network(card_)),
      cpus_(cpus),
      names_(options.format()) {}

std::optional<Checkpoint> CheckpointStore::find_newest() {
  std::vector<Candidate> candidates;
  std::vector<DamagedFile> damaged;
  const auto look_at = [&](const fs::path& path) {
    try {
      if (!file_exists(path)) return;
      const RunState state = read_run_state(path, card_);
      candidates.push_back({path, state.epoch(), state.position});
    } catch (const MalformedFile& problem) {
      damaged.push_back({path, problem.what()});
    }
  };
  for (int epoch = 1; epoch <= training_.epochs(); ++epoch) look_at(names_.of_epoch(epoch));
  for (const int slot : {0, 1}) look_at(names_.mid_epoch(slot));

  const auto progress = [](const Candidate& file) { return std::pair(file.epoch, file.position); };
  std::ranges::sort(candidates, std::greater(), progress);
  const Candidate* past_the_end = nullptr;
  for (const Candidate& candidate : candidates) {
    if (progress(candidate) > progress({{}, training_.epochs(), 0})) {
      past_the_end = &candidate;
      continue;
    }
    if (past_the_end != nullptr && candidate.epoch < training_.epochs()) break;
    try {
      Checkpoint checkpoint = read_checkpoint(candidate.path, network_, card_);
      std::ranges::for_each(damaged, training_.dry_run() ? warn_in_dry_run : rename_as_damaged);
      newest_ = candidate.path;
      next_slot_ = newest_ == names_.mid_epoch(0) ? 1 : 0;
      return checkpoint;
    } catch (const MalformedFile& problem) {
      damaged.push_back({candidate.path, problem.what()});
    }
  }

  if (past_the_end != nullptr) {
    throw InputError(
        fmt::format("{} is already past --epochs {}; raise that, or choose another "
                    "--checkpoint-format",
                    past_the_end->path.string(), training_.epochs()));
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
  trainer::require_writable(names_.of_epoch(training_.epochs()), "--checkpoint-format");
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
        const bool finished = checkpoint.state.is_finished(training_);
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
  for (int old = 1; old <= epoch - options_.keep().value_or(epoch); ++old)
    remove_if_own(names_.of_epoch(old));
  if (!finished) return;
  for (const int slot : {0, 1}) {
    remove_if_own(names_.mid_epoch(slot));
    remove_partial_files(names_.mid_epoch(slot));
  }
}

}  // namespace trainer

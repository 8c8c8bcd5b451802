#pragma once

#include <future>
#include <optional>
#include <string>

#include "checkpoint/checkpoint.hpp"
#include "launch/cores.hpp"

namespace trainer {

/// Expands --checkpoint-format, which is a path with {epoch} in it, or a padded form such as {epoch:03d}.
class CheckpointNames {
 public:
  /// Throws InputError.
  explicit CheckpointNames(const std::string& format);

  std::filesystem::path of_epoch(int epoch) const;
  /// Checkpoints from within an epoch take turns in slots 0 and 1, so that a whole one always remains.
  std::filesystem::path mid_epoch(int slot) const;

 private:
  std::string before_, after_;
  int width_ = 0;
};

/// Finds, writes and removes a run's checkpoints. Only rank 0 has a store.
class CheckpointStore {
 public:
  /// The options must outlive the store. Its writing thread may use any of `cpus`.
  CheckpointStore(const CheckpointOptions& options, const TrainingOptions& training, ModelCard card,
                  const CpuSet& cpus);

  /// Returns the newest whole checkpoint within --epochs. Damaged ones that it meets get a warning, and are
  /// renamed except in a dry run. Throws InputError rather than let the run overwrite a file that is not its
  /// own.
  std::optional<Checkpoint> find_newest();

  /// Throws InputError unless checkpoints can be written.
  void require_writable() const;

  /// Writes in the background, once the previous write has finished.
  void save(Checkpoint checkpoint);
  bool is_writing() const;
  /// Waits for the last write, and rethrows its failure.
  void wait();

  /// Returns the path of the checkpoint that was found or saved last.
  const std::filesystem::path& newest_path() const { return newest_; }

 private:
  void remove_superseded(std::uint64_t run, int epoch, bool finished) const;

  const CheckpointOptions& options_;
  const TrainingOptions& training_;
  ModelCard card_;
  Network network_;
  CpuSet cpus_;
  CheckpointNames names_;
  int next_slot_ = 0;
  std::filesystem::path newest_;
  std::future<void> writing_;  ///< It comes last, since its destructor waits for a write that uses the rest.
};

}  // namespace trainer

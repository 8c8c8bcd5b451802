#pragma once

#include <future>
#include <optional>
#include <string>

#include "launch/cores.hpp"
#include "train/checkpoint.hpp"

namespace trainer {

/// --checkpoint-format: a path with {epoch} in it, or a padded one such as {epoch:03d}.
class CheckpointNames {
 public:
  /// Throws InputError.
  explicit CheckpointNames(const std::string& format);

  std::filesystem::path of_epoch(int epoch) const;
  /// Checkpoints from within an epoch take turns in slots 0 and 1, so that there always is one before.
  std::filesystem::path midway(int slot) const;

 private:
  std::string before_, after_;
  int width_ = 0;
};

/// A run's checkpoints on disk. Only rank 0 has one.
class CheckpointStore {
 public:
  /// `config` and `network` must outlive it. Writing may use any of `cpus`.
  CheckpointStore(const Config& config, const Network& network, ModelCard card, const CpuSet& cpus);

  /// The newest whole checkpoint within --epochs. Damaged ones that it meets get a warning, and are renamed
  /// except in a dry run.
  /// Throws InputError rather than let the run overwrite a file that is not its own.
  std::optional<Checkpoint> find_newest();

  /// Throws InputError unless checkpoints can be written.
  void require_writable() const;

  /// Writes in the background, after waiting for the write before.
  void save(Checkpoint checkpoint);
  bool is_writing() const;
  /// Rethrows a failure of the last write.
  void wait();

  /// Of the checkpoint found or saved last.
  const std::filesystem::path& newest_path() const { return newest_; }

 private:
  void tidy(std::uint64_t run, int epoch, bool finished) const;

  const Config& config_;
  const Network& network_;
  ModelCard card_;
  CpuSet cpus_;
  CheckpointNames names_;
  int next_slot_ = 0;
  std::filesystem::path newest_;
  std::future<void> writing_;  // Last: its destructor waits for the write, which uses the others.
};

}  // namespace trainer

#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint.hpp"
#include "checkpoint/checkpoint_names.hpp"
#include "checkpoint/run_lock.hpp"
#include "launch/cores.hpp"

namespace trainer {

struct FoundCard {
  std::filesystem::path path;
  ModelCard card;
  bool began_in_script = false;
};

/// Returns the card of one of the last checkpoints that can be read.
std::optional<FoundCard> peek_at_checkpoints(const Config& config);

/// Finds, writes and removes a run's checkpoints. Only rank 0 has a store.
class CheckpointStore {
 public:
  /// `config` must outlive the store. Its writing thread may use any of `cpus`. Except in a dry run, it
  /// throws InputError if a live run has the same checkpoints.
  CheckpointStore(const Config& config, ModelCard card, const CpuSet& cpus);

  /// Returns the newest whole checkpoint within --epochs, which may be the Horovod script's. Damaged ones
  /// that it meets get a warning, and are renamed except in a dry run. Throws InputError rather than let the
  /// run overwrite a file that is not its own.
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

  const Config& config_;
  ModelCard card_;
  Network network_;
  CpuSet cpus_;
  CheckpointNames names_;
  std::unique_ptr<RunLock> lock_;
  int next_slot_ = 0;
  std::filesystem::path newest_;
  std::future<void> writing_;  ///< It comes last, since its destructor waits for a write that uses the rest.
};

/// Writes the file of --save-best, whose metadata names the epoch and its scores. `state` is that epoch's
/// last.
void save_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                       std::vector<float> weights);

/// Makes sure that the file holds the best epoch of a run that has some behind it, since it may have been
/// moved or asked for late. It takes the weights from that epoch's checkpoint, and throws InputError if that
/// is gone.
void restore_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                          const CheckpointNames& checkpoints);

}  // namespace trainer

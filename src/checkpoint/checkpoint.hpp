// A checkpoint is a weights file with the rest of the training state added, as in momentum.NAME, and this
// metadata:
//
//   checkpoint_version  1
//   checkpoint_state    RunState as JSON
//   tensors_checksum    of each tensor's name and bytes, in order of name
//   metadata_checksum   of each other key and value, in order of key
//
// A checksum is 16 hexadecimal digits of XXH3, with each piece's result as the next one's seed, from 0.
// An absent stem or augment is "standard", an absent setting of the recipe had its default, and init_weights,
// first_weights, earlier_epochs, tuning, image_size, node_seconds, changes, warms_up_average and an epoch's
// image_size, before_changes, flops and node_seconds may be absent too. tests/fixtures/ has checkpoints that
// every version must read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "config/batch_split.hpp"
#include "config/config.hpp"
#include "record/record.hpp"
#include "weights/weights.hpp"

namespace trainer {

/// Holds what --autotune chose. A resumed run keeps it on as many ranks of the same back end.
struct Tuning {
  double fusion_threshold_mb = 0;
  AllreduceAlgorithm algorithm = AllreduceAlgorithm::automatic;
  int ranks = 0;
  BackendKind backend = BackendKind::cpu;
};

/// Holds everything that a resumed run needs besides the tensors.
struct RunState {
  std::uint64_t run = 0;      ///< A random number that tells this run's checkpoints from other runs'.
  std::string init_weights;   ///< The --init-weights that the run began with.
  std::string first_weights;  ///< What identify_first_weights() said then, if anything.
  std::int64_t steps = 0;
  int earlier_epochs = 0;  ///< The epochs that the Horovod script trained, of which there is no summary.
  std::vector<EpochSummary> epochs;  ///< The finished epochs after those.
  int image_size = 0;  ///< The size of the last step's images, or 0 if the checkpoint does not say.

  // These belong to the epoch under way.
  std::size_t position = 0;  ///< The number of samples of the epoch's order that are done.
  Score score;
  double seconds = 0;
  double node_seconds = 0;
  double learning_rate = 0;

  std::size_t skipped_images = 0;
  LossScale loss_scale;
  BatchSplit split;
  std::optional<Tuning> tuning;
  bool warms_up_average = false;  ///< A run of release 1.0.0 goes on with the full decay of --ema.
  std::vector<RunChange> changes;
  RunDescription recipe;  ///< The RunSpec of the job that wrote it.

  int epoch() const { return earlier_epochs + static_cast<int>(epochs.size()); }
  /// Epochs below --image-size do not count, since larger images are still to come.
  bool is_out_of_patience(const Config& config) const;
  bool is_finished(const Config& config) const;
};

std::string serialize(const RunState& state);
RunState parse_run_state(const std::string& text);

struct Checkpoint {
  RunState state;
  HostState buffers;

  /// Moves out the weights that validation scored: their moving average, if there is one.
  std::vector<float> take_validated_weights() {
    return std::move(
        buffers.at(buffers.contains(Buffer::moving_average) ? Buffer::moving_average : Buffer::weights));
  }
};

void write_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card,
                      Checkpoint checkpoint);

/// Throws MalformedFile for a damaged checkpoint, and InputError for a file that is something else.
Checkpoint read_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card);
/// Reads only the header, and throws as read_checkpoint() does.
RunState read_run_state(const std::filesystem::path& path, const ModelCard& card);

struct RunOrigin {
  std::uint64_t run = 0;  ///< The Horovod script's own checkpoints have none.
  bool began_in_script = false;

  bool is_same_run(const RunOrigin& other) const {
    return run == other.run || (began_in_script && other.began_in_script);
  }
};

/// Tells whose checkpoint a file is, of whatever model. Returns nothing for any other file.
std::optional<RunOrigin> peek_at_run(const std::filesystem::path& path);

/// Returns the weights and the momentum, with a state that has `epochs` done. Its recipe has only what the
/// optimiser saved, and its split is empty. Throws InputError, also for a damaged file, which is not ours to
/// move.
Checkpoint read_script_checkpoint(const std::filesystem::path& path, int epochs, const Network& network);

}  // namespace trainer

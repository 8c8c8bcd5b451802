// A checkpoint is a weights file with the momentum added as momentum.NAME, and this metadata:
//
//   checkpoint_version  1
//   checkpoint_state    RunState as JSON, by its fields' names
//   tensors_checksum    of each tensor's name and bytes, in order of name
//   metadata_checksum   of each other key and value, in order of key
//
// A checksum is 16 hexadecimal digits of XXH3, with each piece's result as the next one's seed, from 0.
// An absent stem or augment is "standard", an absent setting of the recipe had its default, and init_weights
// and tuning may be absent too. Every later version must read tests/fixtures/checkpoint-format-1.safetensors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "train/schedule.hpp"
#include "train/tuning.hpp"
#include "train/weights.hpp"

namespace trainer {

/// Where a run stands: everything that a resumed one needs besides the tensors.
struct RunState {
  std::uint64_t run = 0;     ///< Tells this run's checkpoints from others'
  std::string init_weights;  ///< The --init-weights that it began with
  std::int64_t steps = 0;
  std::vector<EpochSummary> epochs;  ///< The finished ones

  // Of the epoch under way.
  std::size_t position = 0;  ///< In its order of samples
  Score score;
  double seconds = 0;
  double learning_rate = 0;

  std::size_t skipped_images = 0;
  LossScale loss_scale;
  Deal deal;
  Tuning tuning;
  /// The settings that decide the result, by flag, so that a resumed run can say which have changed.
  std::map<std::string, std::string> recipe;

  int epoch() const { return static_cast<int>(epochs.size()); }
  bool is_finished(const Config& config) const {
    return epoch() >= config.epochs ||
           (position == 0 && epoch() > 0 && epochs.back().reaches(config.target_accuracy));
  }
};

std::string serialize(const RunState& state);
RunState parse_run_state(const std::string& text);

struct Checkpoint {
  RunState state;
  std::vector<float> weights;
  std::vector<float> momentum;
};

void write_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card,
                      Checkpoint checkpoint);

// Both throw MalformedFile for a damaged checkpoint, and InputError for a file that is something else.
// The first reads only the header.
RunState read_run_state(const std::filesystem::path& path, const ModelCard& card);
Checkpoint read_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card);

}  // namespace trainer

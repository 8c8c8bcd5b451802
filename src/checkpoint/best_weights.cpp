#include "checkpoint/checkpoint_store.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "weights/integrity.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

Metadata epoch_metadata(const EpochSummary& epoch) {
  return {{"epoch", std::to_string(epoch.epoch)},
          {"val_loss", fmt::format("{}", epoch.val_loss.value())},
          {"val_top1", fmt::format("{}", epoch.val_top1.value())}};
}

bool holds_epoch(const std::filesystem::path& path, const EpochSummary& epoch) {
  try {
    const std::string bytes = read_weights_file(path);
    const TensorFile file = parse_safetensors(text_bytes(bytes));
    verify_any_checksums(file);
    return std::ranges::includes(file.metadata, epoch_metadata(epoch));
  } catch (const InputError&) {
    return false;
  }
}

std::optional<Checkpoint> checkpoint_of_run(const std::filesystem::path& path, const ModelCard& card,
                                            std::uint64_t run) {
  try {
    Checkpoint checkpoint = read_checkpoint(path, build_network(card), card);
    if (checkpoint.state.run == run) return checkpoint;
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

void save_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                       std::vector<float> weights) {
  write_weights(path, at_training_size(card, state.image_size), std::move(weights), state.steps,
                epoch_metadata(state.epochs.back()));
}

void restore_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                          const CheckpointNames& checkpoints) {
  const EpochSummary* const best = best_epoch(state.epochs);
  if (best == nullptr || holds_epoch(path, *best)) return;
  const std::filesystem::path source = checkpoints.of_epoch(best->epoch);
  std::optional<Checkpoint> checkpoint = checkpoint_of_run(source, card, state.run);
  if (!checkpoint) {
    throw InputError(fmt::format(
        "--save-best {} does not hold this run's best epoch, {}, and its checkpoint {} is gone or damaged",
        path.string(), best->epoch, source.string()));
  }
  save_best_weights(path, card, checkpoint->state, checkpoint->take_validated_weights());
}

}  // namespace trainer

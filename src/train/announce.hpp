// What rank 0 tells the user at the turning points of a training run.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "train/checkpoint.hpp"
#include "train/recorder.hpp"

namespace trainer {

/// For --dry-run: the steps, the rate and the optimiser, from `state` on with `images` an epoch.
std::string describe_course(const RunState& state, const Config& config, std::size_t images);
void warn_of_endless_warmup(const Config& config);

void announce_already_finished(const RunState& state, const Config& config,
                               const std::filesystem::path& checkpoint);
/// For a run that has found a checkpoint. Warns if that may be another run's.
void announce_unused_weights(const RunState& state, const Config& config,
                             const std::filesystem::path& checkpoint);
void announce_resume(const RunState& state, const std::filesystem::path& checkpoint);
void announce_epoch(const EpochSummary& epoch, int epochs);
void announce_stop(const RunState& state, std::string_view reason, const std::filesystem::path& checkpoint,
                   const std::string& checkpoint_format);
void announce_totals(const RunState& state, const std::filesystem::path& checkpoint,
                     const Recorder& recorder);

}  // namespace trainer

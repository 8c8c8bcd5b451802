// What rank 0 tells the user at the turning points of a training run.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "train/checkpoint.hpp"
#include "train/recorder.hpp"

namespace trainer {

void announce_already_finished(const RunState& state, const std::filesystem::path& checkpoint);
void announce_resume(const RunState& state, const std::filesystem::path& checkpoint);
void announce_epoch(const EpochSummary& epoch, int epochs);
void announce_stop(const RunState& state, std::string_view reason, const std::filesystem::path& checkpoint,
                   const std::string& checkpoint_format);
void announce_totals(const RunState& state, const std::filesystem::path& checkpoint,
                     const Recorder& recorder);

}  // namespace trainer

// Prints what rank 0 tells the user at the turning points of a training run.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.hpp"
#include "config/config.hpp"
#include "measure/recorder.hpp"

namespace trainer {

/// Describes the optimiser, the rate and the steps for --dry-run, from `state` on with `images` an epoch.
std::string describe_training(const RunState& state, const Config& config, std::size_t images);

void print_already_finished(const RunState& state, const Config& config,
                            const std::filesystem::path& checkpoint);
void print_resume(const RunState& state, const std::filesystem::path& checkpoint);
/// Prints the best epoch, and says if --patience ended the run.
void print_best(const RunState& state, const Config& config);
void print_stop(const RunState& state, std::string_view reason, const std::filesystem::path& checkpoint,
                const std::string& checkpoint_format);
void print_totals(const RunState& state, const std::filesystem::path& checkpoint, const Recorder& recorder);

}  // namespace trainer

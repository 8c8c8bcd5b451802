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
void warn_of_endless_warmup(const Config& config);
/// Warns if the moving average would end with much of the first weights still in it.
void warn_of_slow_average(const Config& config, const BatchSplit& split, std::size_t images);

void print_already_finished(const RunState& state, const Config& config,
                            const std::filesystem::path& checkpoint);
/// Says that a checkpoint takes the place of --init-weights, and warns if it may be another run's.
void print_unused_weights(bool began_with_them, const ModelOptions& options,
                          const std::filesystem::path& checkpoint);
/// Points a new run with the default format to the checkpoints that the Horovod script left by default.
void warn_of_script_checkpoints(const CheckpointOptions& options);
void print_resume(const RunState& state, const std::filesystem::path& checkpoint);
/// Prints the best epoch, and says if --patience ended the run.
void print_best(const RunState& state, const Config& config);
void print_stop(const RunState& state, std::string_view reason, const std::filesystem::path& checkpoint,
                const std::string& checkpoint_format);
void print_totals(const RunState& state, const std::filesystem::path& checkpoint, const Recorder& recorder);

}  // namespace trainer

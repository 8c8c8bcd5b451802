#pragma once

#include <string>
#include <vector>

#include "config/options.hpp"

namespace trainer {

struct AllOptions {
  DataOptions data;
  PixelOptions pixels;
  AugmentationOptions augmentation;
  ValidationOptions validation;
  ModelOptions model;
  EvaluationOptions evaluation;
  TrainingOptions training;
  BenchmarkOptions benchmark;
  ScheduleOptions schedule;
  OptimizerOptions optimizer;
  DeviceOptions device;
  CommunicationOptions communication;
  CheckpointOptions checkpoints;
  DoctorOptions doctor;
  ScreenOptions screen;
  OutputOptions output;
};

/// An option, and the title of the struct that declares it.
template <typename Declared>
struct Listed {
  const char* title;
  Declared* option;
};

/// What the user asked of one command. The options that the command does not take stay at their defaults.
struct Config : AllOptions {
  // These are not inline, so that only one file compiles the code for all options.
  explicit Config(Command command);
  Config(const Config& other);
  Config& operator=(const Config& other);
  ~Config();

  /// Returns the options that the command takes, in the order of their declaration.
  std::vector<Listed<AnyOption>> options();
  std::vector<Listed<const AnyOption>> options() const;

  Command command;
  std::vector<std::string> config_files;
};

/// Returns the run record's `config`.
Settings settings_of(const Config& config);

/// Returns those of the given options that another command takes too, as flags for it.
std::vector<std::string> flags_for(Command command, const Config& config);

/// Returns whether --autotune is to choose the size of the buckets.
bool tunes_bucket_size(const Config& config);

/// Returns whether `eval` scores each class.
bool analyses_errors(const Config& config);

/// Returns whether the flags ask to score the images that the weights' training held out of --train-dir.
inline bool scores_holdout(const Config& flags) {
  return flags.command == Command::eval && flags.data.val_dir().empty();
}

}  // namespace trainer

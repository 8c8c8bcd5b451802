#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "launch/memory_limit.hpp"
#include "train/device.hpp"
#include "train/recorder.hpp"
#include "train/schedule.hpp"
#include "train/splits.hpp"
#include "train/step.hpp"
#include "train/weights.hpp"

namespace trainer {

/// All that `train`, `bench` and `eval` share, set up in two stages with the choice of a Deal between them.
/// What can involve other ranks is collective, and throws SharedError for what a user can get wrong.
class Session {
 public:
  /// Finds the device and the data, and describes the model. Nothing large is allocated yet.
  /// Without training data, rank 0's `classes` number the validation images' classes.
  Session(const Config& config, const Job& job, const std::vector<std::string>& classes = {});

  /// The deal that the flags ask for. With --batch-size auto, the largest that fits every rank.
  Deal deal();

  /// Checks that the plan fits, builds it, prints the rank table and writes the first record.
  void open(const Deal& deal);
  /// For --dry-run, instead of open(): prints the plan, with `work` as its last lines, and checks it.
  ExitCode describe(const Deal& deal, const std::string& work);

  /// Once the weights are in place. It adopts `saved` if that fits, and does nothing without --autotune.
  Tuning tune(const Tuning& saved = {});

  /// Runs `body` and notes its failure in the record. If only this rank has failed, it ends the job on the
  /// spot, since unwinding would free buffers that MPI is still using.
  void guard(const std::function<void()>& body);

  /// Has the loader start on this rank's batches for `steps` steps, from `position` in the epoch's order.
  void start_epoch(int epoch, std::size_t position, std::size_t steps);
  /// Whole steps from `position` on. The rest of the epoch is dropped.
  std::size_t steps_from(std::size_t position) const;
  std::vector<float> read(Buffer buffer);
  /// Writes rank 0's `values` to every rank's buffer.
  void share(Buffer buffer, std::vector<float> values);

  /// False in `eval`, whose Deal is of validation batches.
  bool trains() const { return config.command != "eval"; }
  Plan plan_for(const Deal& deal) const;
  LoaderOptions loader_options(Mode mode, const Plan& plan) const;

  const Config& config;
  const Job& job;
  Watchdog watchdog;
  ThreadBudget budget;
  std::unique_ptr<Device> device;
  ReadAhead::Options reads;
  Splits data;
  ModelCard card;
  Network network;
  /// Measured once, before any weights are read: the plan counts those itself.
  MemoryLimit process_limit = process_memory_limit();

  // After open().
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Loader> validation_loader;
  std::optional<Step> step;  ///< If it trains
  std::optional<Recorder> recorder;

 private:
  void check(const Deal& deal) const;
  void open_loaders(const Plan& plan, std::size_t cache_bytes);

  Deal deal_;
  std::unique_ptr<Loader> loader_;  ///< After `step`, which its threads call
};

}  // namespace trainer

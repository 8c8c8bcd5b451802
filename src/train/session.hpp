#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "train/device.hpp"
#include "train/recorder.hpp"
#include "train/schedule.hpp"
#include "train/splits.hpp"
#include "train/step.hpp"
#include "train/weights.hpp"

namespace trainer {

/// All that `train` and `bench` share, set up in two stages with the choice of a Deal between them.
/// Everything here is collective, and throws SharedError for what a user can get wrong.
class Session {
 public:
  /// Finds the device and the data, and describes the model. Nothing large is allocated yet.
  Session(const Config& config, const Job& job);

  /// Checks that the plan fits, builds it, prints the rank table and writes the first record.
  void open(const Deal& deal);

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

  const Config& config;
  const Job& job;
  Watchdog watchdog;
  ThreadBudget budget;
  std::unique_ptr<Device> device;
  Splits data;
  ModelCard card;
  Network network;

  // After open().
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Loader> validation_loader;
  std::optional<Step> step;
  std::optional<Recorder> recorder;

 private:
  void check_deal() const;
  Plan plan_for(int batch_size) const;
  LoaderOptions loader_options(Mode mode, int batch_size) const;
  /// Returns the bytes that this rank may spend on keeping files.
  std::size_t check_memory() const;
  Record first_record() const;
  void introduce() const;

  Deal deal_;
  std::unique_ptr<Loader> loader_;  ///< After `step`, which its threads call
};

}  // namespace trainer

// A run starts in three stages, and each returns a value that the next one takes:
//
//   resolve  Resources  finds the device and the data
//   plan     RunPlan    fixes the network, the batches and the loaders, and allocates nothing
//   open     Session    allocates what the plan says (train/session.hpp)
//
// One Resources can serve many plans, such as one for each batch size that the memory plan tries.
#pragma once

#include <memory>

#include "config/config.hpp"
#include "launch/memory_limit.hpp"
#include "runtime/device.hpp"
#include "runtime/splits.hpp"

namespace trainer {

struct Resources {
  /// Collective, and throws SharedError for what a user can get wrong. `config` and `job` must outlive the
  /// object. Without training data, rank 0's `head` numbers the validation images' classes.
  Resources(const Config& config, const Job& job, const HeadClasses& head = {});

  const Config& config;
  const Job& job;
  Watchdog watchdog;
  ThreadBudget thread_budget;
  std::unique_ptr<Device> device;
  ReadAhead::Options read_ahead;
  Splits data;
  /// It is measured once, before any weights are read, since the memory plan counts those itself.
  MemoryLimit process_limit = process_memory_limit();
};

}  // namespace trainer

// Finds the hardware's counters of energy. docs/energy.md says what each covers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/fields.hpp"

namespace trainer {

/// What one rank has measured.
struct EnergyReading {
  /// Each source has its joules only if all of its counters could be read, and counted.
  std::optional<double> cray, nvml, rapl_package, rapl_memory;
  double seconds = 0;
  bool reads_node = false, has_gpu = false;
  TRAINER_FIELDS(cray, nvml, rapl_package, rapl_memory, seconds, reads_node, has_gpu)
};

using EnergySource = std::optional<double> EnergyReading::*;

struct EnergyCounter {
  EnergySource source;
  /// Returns the joules since some earlier time, or nothing if the counter cannot be read.
  std::function<std::optional<double>()> read;
  /// The counter starts again from 0 when it gets here. It is not known for counters of 64 bits.
  std::optional<double> range_joules;
};

/// Returns the node's counters that exist, whether or not this user may read them. $TRAINER_SYSFS replaces
/// /sys, as a container that hides them needs.
std::vector<EnergyCounter> find_node_counters();

/// Returns nothing if the driver's management library is missing, or does not know the GPU.
std::optional<EnergyCounter> find_gpu_counter(const std::string& uuid);

}  // namespace trainer

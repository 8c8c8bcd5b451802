#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "comm/communicator.hpp"
#include "launch/world.hpp"
#include "measure/energy_counters.hpp"
#include "record/record.hpp"
#include "support/clock.hpp"

namespace trainer {

/// Adds up the energy between each start() and stop(). A node's first rank reads the node's counters, and
/// every rank its own GPU's. A thread reads them twice a second, so that none wraps twice unseen.
class EnergyMeter {
 public:
  /// `gpu_uuid` is empty on CPUs.
  EnergyMeter(const World& world, const std::string& gpu_uuid);

  void start();
  void stop();
  /// Forgets what was measured so far. A running meter goes on.
  void reset();
  EnergyReading read();

 private:
  struct Tally {
    EnergyCounter counter;
    double last_joules = 0;
    double joules = 0;
    bool is_readable = true;
  };

  /// The caller holds the mutex.
  void poll();

  bool reads_node_;
  bool has_gpu_;
  std::mutex mutex_;
  std::condition_variable_any closed_;
  std::vector<Tally> tallies_;
  bool is_running_ = false;
  double seconds_ = 0;
  Stopwatch since_poll_;
  std::jthread thread_;  ///< Declared last, so that it is joined first.
};

/// Sums the widest sources that every node has, since a sum that lacks a node would be a wrong number.
/// Returns nothing if there is none. `images` is what the ranks went through meanwhile, or 0.
std::optional<Energy> total_energy(std::span<const EnergyReading> ranks, double images);

/// Collective. Returns total_energy() of all ranks' meters on rank 0, and nothing elsewhere.
std::optional<Energy> gather_energy(Communicator& ranks, EnergyMeter& meter, double images);

/// Returns the log's line, which also says so if there is no source.
std::string describe_energy(const std::optional<Energy>& energy);

}  // namespace trainer

#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/cores.hpp"
#include "launch/identity.hpp"
#include "launch/mpi_runtime.hpp"
#include "support/error.hpp"

namespace trainer {

/// The launcher started several tasks, but MPI did not connect them. They cannot communicate, so the
/// launcher's first task reports the error.
class DisconnectedError : public InputError {
 public:
  DisconnectedError(const std::string& message, bool first_task)
      : InputError(message), first_task_(first_task) {}
  bool first_task() const { return first_task_; }

 private:
  bool first_task_;
};

/// Owns MPI's lifetime and describes this process's place in the job. Without a launcher, MPI is never
/// started.
class World {
 public:
  /// Without `joins_ranks` the process is a job of its own, whatever launched it.
  explicit World(bool joins_ranks = true);
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  const Identity& identity() const { return layout_.identity; }
  const CpuSet& cpus() const { return cpus_; }
  /// Returns how many ranks on this node have exactly these CPUs, including this one.
  int cpu_sharers() const { return layout_.cpu_sharers; }
  /// Maps each rank to the lowest rank on its node.
  const std::vector<int>& node_leaders() const { return layout_.node_leaders; }

  /// Maps the name of each library in use to its version.
  static std::map<std::string, std::string> libraries();

 private:
  CpuSet cpus_;
  RankLayout layout_;
};

}  // namespace trainer

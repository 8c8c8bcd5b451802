#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/cores.hpp"
#include "launch/identity.hpp"
#include "launch/mpi_runtime.hpp"
#include "support/error.hpp"

namespace trainer {

/// The launcher started several tasks, but MPI did not join them. With no way to agree on who reports
/// it, they go by the launcher's numbering.
class DisconnectedError : public InputError {
 public:
  DisconnectedError(const std::string& message, bool first_task)
      : InputError(message), first_task_(first_task) {}
  bool first_task() const { return first_task_; }

 private:
  bool first_task_;
};

/// This process's place in the job, and MPI's lifetime. Without a launcher MPI is never started.
class World {
 public:
  World();
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  const Identity& identity() const { return membership_.identity; }
  const CpuSet& cpus() const { return cpus_; }
  /// The ranks on this node that have exactly these CPUs, this one included.
  int cpu_sharers() const { return membership_.cpu_sharers; }
  /// By rank: the lowest rank on its node.
  const std::vector<int>& node_leaders() const { return membership_.node_leaders; }

  /// Name to version.
  static std::map<std::string, std::string> libraries();

 private:
  CpuSet cpus_;
  Membership membership_;
};

}  // namespace trainer

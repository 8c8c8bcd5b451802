// Finds out where a job runs, and with which software.
#pragma once

#include "backend/backend.hpp"
#include "comm/job.hpp"
#include "record/record.hpp"

namespace trainer {

struct RankInfo {
  std::string machine;  ///< It is empty for a rank of which only the placement is known.
  std::vector<int> cpus;
  Placement placement;
  NodeKind hardware;  ///< Its list of hosts is empty.
  TRAINER_FIELDS(machine, cpus, placement, hardware)
};

RankInfo describe_rank(const World& world, int threads, const DeviceInfo& device);
JobLayout layout_of(const World& world, const std::vector<RankInfo>& ranks, const DeviceInfo& device);
/// Collective. Tells rank 0 where every rank runs. The other ranks get no placements.
JobLayout gather_layout(const Job& job, int threads, const DeviceInfo& device);

/// Returns this rank's provenance, with the libraries of MPI and of its device, and every kind of node's
/// hardware.
Provenance describe_provenance(const DeviceInfo& device, const JobLayout& layout);

void print_rank_table(const JobLayout& layout);

}  // namespace trainer

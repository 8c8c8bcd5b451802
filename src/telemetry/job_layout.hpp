#pragma once

#include "backend/backend.hpp"
#include "comm/communicator.hpp"
#include "launch/world.hpp"
#include "telemetry/record.hpp"

namespace trainer {

/// Collective. Tells rank 0 where every rank runs. The other ranks get no placements.
JobLayout gather_layout(const World& world, Communicator& ranks, int threads, const DeviceInfo& device);

/// These do the same in steps, for ranks that send their descriptions to each other in another way.
std::string describe_rank(const World& world, int threads, const DeviceInfo& device);
/// Stands in for the description of a rank that has not sent one.
std::string describe_unknown_rank(const std::string& host, int local_rank);
JobLayout layout_of(const World& world, const std::vector<std::string>& descriptions,
                    const DeviceInfo& device);

void print_rank_table(const JobLayout& layout);

}  // namespace trainer

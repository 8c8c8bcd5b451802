#pragma once

#include "backend/backend.hpp"
#include "comm/communicator.hpp"
#include "launch/world.hpp"
#include "telemetry/record.hpp"

namespace trainer {

/// Collective. Tells rank 0 where every rank runs. The other ranks get no placements.
JobLayout gather_layout(const World& world, Communicator& ranks, int threads, const DeviceInfo& device);

void print_rank_table(const JobLayout& layout);

}  // namespace trainer

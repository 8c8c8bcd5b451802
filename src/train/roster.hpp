#pragma once

#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "telemetry/record.hpp"
#include "train/job.hpp"

namespace trainer {

/// Collective. Where every rank runs, on rank 0; the others get no placements.
Layout gather_layout(const Job& job, int threads, const DeviceInfo& device);

void print_rank_table(const Layout& layout);

/// Collective. Throws SharedError unless all ranks run the same version with the same `settings`, a line
/// each.
void require_agreement(Communicator& ranks, const std::string& settings);

}  // namespace trainer

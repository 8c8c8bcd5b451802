#pragma once

#include "engine/watchdog.hpp"
#include "tools/doctor/checklist.hpp"

namespace trainer {

/// Collective. Sums a buffer over MPI as training does, checks every value, times it, and looks for TCP.
void check_allreduce(const Job& job, double megabytes, Watchdog& watchdog, Checklist& checklist);

}  // namespace trainer

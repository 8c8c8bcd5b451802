#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainer {

std::optional<long> slurm_job_id();

/// Whether this process descends from a job's batch script with no srun in between. False where /proc hides
/// it.
bool runs_in_batch_script();

/// Empty outside a job, without a limit, or if SLURM does not answer. Older SLURM has to be asked, which
/// loads its controller, so only one rank should call this.
std::optional<double> job_seconds_left();

/// Seconds in any form of sbatch --time (M, M:S, H:M:S, D-H, D-H:M, D-H:M:S), or in one like 90s, 5m or 1.5h.
std::optional<double> parse_time(std::string_view text);

}  // namespace trainer

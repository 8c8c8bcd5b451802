#pragma once

#include <functional>
#include <optional>
#include <string>

namespace trainer {

/// This process's rank and node within the job.
struct Identity {
  std::string discovery = "single";  ///< The source of these values is "pmix", "mpi" or "single".
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int nodes = 1;
  std::string host;
};

/// Returns nothing if the build has no PMIx or the server lacks a value. Call it after MPI_Init, since no
/// other order works on both Open MPI 4 and 5.
std::optional<Identity> query_pmix();

/// Returns once all ranks have called it, and calls `make_progress` meanwhile. It sends no MPI message.
/// It does nothing unless PMIx knows of a job of `ranks` ranks on several nodes. Call it after MPI_Init.
void pmix_barrier(int ranks, const std::function<void()>& make_progress);

/// Returns an empty string if the build has no PMIx.
std::string pmix_version();

}  // namespace trainer

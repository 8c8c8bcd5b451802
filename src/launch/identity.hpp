#pragma once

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

}  // namespace trainer

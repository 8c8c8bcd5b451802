#pragma once

#include <string>

namespace trainer {

/// Who this process is among the job's ranks.
struct Identity {
  std::string discovery = "single";  ///< Who said so: "pmix", "mpi" or "single"
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int nodes = 1;
  std::string host;
};

}  // namespace trainer

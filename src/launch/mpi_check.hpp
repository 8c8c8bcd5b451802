#pragma once

#include <mpi.h>

#include <array>
#include <string>

#include "support/error.hpp"

namespace trainer {

inline void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (MPI_Error_string(status, text.data(), &length) != MPI_SUCCESS) length = 0;
  throw Error("MPI failed (" + std::string(text.data(), length) +
              "); if a rank or a node died, run the job again to resume");
}

}  // namespace trainer

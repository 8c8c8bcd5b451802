// Detects from environment variables which launcher started this process.
#pragma once

#include <string>

namespace trainer {

struct Launcher {
  enum class Kind {
    none,
    srun,
    mpirun,
    foreign,  ///< Its tasks connect without MPI, as torchrun's do.
  };

  Kind kind = Kind::none;
  std::string name;
  long tasks = 1;
  long task = 0;
  /// True if there is a PMI or PMIx server through which MPI could connect the tasks.
  bool has_process_manager = false;
};

Launcher detect_launcher();

}  // namespace trainer

// What the environment says of the program that started this one.
#pragma once

#include <string>

namespace trainer {

struct Launcher {
  enum class Kind {
    none,
    srun,
    mpirun,
    foreign,  ///< It starts tasks that find each other without MPI, as torchrun does
  };

  Kind kind = Kind::none;
  std::string name;
  long tasks = 1;
  long task = 0;
  /// Whether there is a PMI or PMIx server through which MPI could connect those tasks.
  bool has_process_manager = false;
};

Launcher detect_launcher();

}  // namespace trainer

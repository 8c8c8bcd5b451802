#include "launch/world.hpp"

#include <fmt/format.h>

#include "launch/launcher.hpp"
#include "support/environment.hpp"

namespace trainer {
namespace {

std::string how_to_connect(const Launcher& launcher) {
  if (mpi_family() == MpiFamily::none) return "this build has no MPI, so start one task, or build with MPI";
  if (launcher.kind == Launcher::Kind::foreign) return "start trainer with srun, mpirun or horovodrun --mpi";
  if (launcher.kind == Launcher::Kind::srun) {
    return fmt::format("use srun --mpi={0} or export SLURM_MPI_TYPE={0} (srun --mpi=list shows the choices)",
                       mpi_family() == MpiFamily::open_mpi ? "pmix" : "pmi2");
  }
  return "use the mpirun of the MPI that trainer was built with: " + mpi_version();
}

[[noreturn]] void throw_disconnected(const Launcher& launcher) {
  throw DisconnectedError(
      fmt::format("{} started {} tasks that MPI did not connect, so each would train a model of its own; {}",
                  launcher.name, launcher.tasks, how_to_connect(launcher)),
      launcher.task == 0);
}

bool should_start_mpi(const Launcher& launcher) {
  if (mpi_family() == MpiFamily::none || launcher.kind == Launcher::Kind::foreign) return false;
  // Some MPIs, such as Cray's, reach their process manager in ways that the environment does not show.
  return launcher.has_process_manager || (launcher.tasks > 1 && mpi_family() == MpiFamily::other);
}

}  // namespace

World::World(bool joins_ranks) : cpus_(CpuSet::of_process()), layout_{.identity = {.host = host_name()}} {
  if (!joins_ranks) return;
  const Launcher launcher = detect_launcher();
  const bool uses_mpi = should_start_mpi(launcher);
  if (uses_mpi) layout_ = start_mpi(cpus_);
  if (identity().size > 1 || launcher.tasks == 1) return;
  if (uses_mpi) stop_mpi();
  throw_disconnected(launcher);
}

World::~World() {
  if (identity().discovery != "single") stop_mpi();
}

std::map<std::string, std::string> World::libraries() {
  std::map<std::string, std::string> libraries{{"mpi", mpi_version()}, {"pmix", pmix_version()}};
  std::erase_if(libraries, [](const auto& library) { return library.second.empty(); });
  return libraries;
}

}  // namespace trainer

#include "launch/world.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "launch/mpi_check.hpp"
#include "launch/pmix.hpp"
#include "launch/signals.hpp"
#include "support/environment.hpp"

namespace trainer {
namespace {

#ifdef OPEN_MPI
constexpr bool is_open_mpi = true;
#else
constexpr bool is_open_mpi = false;
#endif

/// What the launcher says that it started.
struct Launch {
  long tasks = 1;
  long task = 0;
  bool by_srun = false;
};

Launch read_launch() {
  // mpirun comes first: inside a job it uses srun for its own daemons, whose variables the ranks inherit.
  if (const auto tasks = environment_number("OMPI_COMM_WORLD_SIZE")) {
    return {*tasks, environment_number("OMPI_COMM_WORLD_RANK").value_or(0), false};
  }
  const auto step_tasks = environment_number("SLURM_STEP_NUM_TASKS");
  if (const auto tasks = environment_number("PMI_SIZE")) {
    return {*tasks, environment_number("PMI_RANK").value_or(0),
            step_tasks && !environment("MPI_LOCALNRANKS")};
  }
  return {step_tasks.value_or(1), environment_number("SLURM_PROCID").value_or(0), step_tasks.has_value()};
}

bool has_process_manager() {
  constexpr std::array markers{"PMIX_NAMESPACE", "PMI_RANK", "PMI_PORT", "PMI_CONTROL_PORT", "PALS_RANKID"};
  return std::ranges::any_of(markers, [](const char* name) { return environment(name).has_value(); });
}

[[noreturn]] void refuse(const Launch& launch) {
  const char* const plugin = is_open_mpi ? "pmix" : "pmi2";
  const std::string fix =
      launch.by_srun
          ? fmt::format("use srun --mpi={0} or export SLURM_MPI_TYPE={0} (srun --mpi=list shows the choices)",
                        plugin)
          : "use the mpirun of the MPI that trainer was built with: " + World::libraries().at("mpi");
  throw DisconnectedError(
      fmt::format("{} started {} tasks that MPI did not connect, so each would train a model "
                  "of its own; {}",
                  launch.by_srun ? "srun" : "mpirun", launch.tasks, fix),
      launch.task == 0);
}

/// An install may carry its own Open MPI, which would look for its plug-ins where it was first put.
void point_to_bundled_open_mpi() {
  std::error_code error;
  const auto bundle = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "../lib/trainer";
  if (!std::filesystem::exists(bundle / "lib/openmpi", error)) return;
  for (const char* name : {"OPAL_PREFIX", "PMIX_PREFIX"})
    static_cast<void>(setenv(name, bundle.lexically_normal().c_str(), 1));
}

void start_mpi() {
  point_to_bundled_open_mpi();
  // Open MPI's default for non-blocking sums is a binomial tree, which sends whole buckets up and down.
  // Rabenseifner's sends each rank's share only. A user's own choice stands.
  if (is_open_mpi) static_cast<void>(setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0));

  const Deadline deadline(Deadline::Waiting::for_mpi_to_start);
  int provided = MPI_THREAD_SINGLE;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  if (provided < MPI_THREAD_SERIALIZED) {
    throw Error(
        "this MPI lacks MPI_THREAD_SERIALIZED; on Cray systems export MPICH_MAX_THREAD_SAFETY=serialized");
  }
}

void stop_mpi() {
  const Deadline deadline(Deadline::Waiting::for_mpi_to_end);
  // The work is done and saved, so a failure here changes nothing for the user.
  static_cast<void>(MPI_Finalize());
}

}  // namespace

World::World() : identity_{.host = host_name()}, cpus_(CpuSet::of_process()) {
  const Launch launch = read_launch();
  const bool has_pmix_server = environment("PMIX_NAMESPACE").has_value();  // MPI_Init may set it
  if (!has_process_manager()) {
    if (launch.tasks == 1) return;
    if (is_open_mpi) refuse(launch);
  }
  start_mpi();
  discover(has_pmix_server);
  if (identity_.size == 1 && launch.tasks > 1) {
    stop_mpi();
    refuse(launch);
  }
}

World::~World() {
  if (identity_.discovery != "single") stop_mpi();
}

void World::discover(bool has_pmix_server) {
  const Deadline deadline(Deadline::Waiting::for_mpi_to_start);
  identity_.discovery = "mpi";
  check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &identity_.rank));
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &identity_.size));

  MPI_Comm node = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, identity_.rank, MPI_INFO_NULL, &node));
  check_mpi(MPI_Comm_rank(node, &identity_.local_rank));
  check_mpi(MPI_Comm_size(node, &identity_.local_size));
  std::vector<CpuSet> neighbors(identity_.local_size);
  check_mpi(
      MPI_Allgather(&cpus_, sizeof(CpuSet), MPI_BYTE, neighbors.data(), sizeof(CpuSet), MPI_BYTE, node));
  int leader = identity_.rank;
  check_mpi(MPI_Bcast(&leader, 1, MPI_INT, 0, node));
  check_mpi(MPI_Comm_free(&node));
  cpu_sharers_ = static_cast<int>(std::ranges::count(neighbors, cpus_));
  node_leaders_.resize(identity_.size);
  check_mpi(MPI_Allgather(&leader, 1, MPI_INT, node_leaders_.data(), 1, MPI_INT, MPI_COMM_WORLD));
  identity_.nodes = 0;
  for (int rank = 0; rank < identity_.size; ++rank) identity_.nodes += node_leaders_[rank] == rank ? 1 : 0;

  const std::optional<Identity> from_pmix = has_pmix_server ? ask_pmix() : std::nullopt;
  if (from_pmix && from_pmix->rank == identity_.rank && from_pmix->size == identity_.size)
    identity_ = *from_pmix;
}

std::map<std::string, std::string> World::libraries() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length));
  std::string mpi = text.data();
  mpi = mpi.substr(0, mpi.find_first_of(",\n"));
  std::ranges::replace(mpi, '\t', ' ');

  std::map<std::string, std::string> libraries{{"mpi", mpi}};
  if (const std::string pmix = pmix_version(); !pmix.empty()) libraries["pmix"] = pmix;
  return libraries;
}

}  // namespace trainer

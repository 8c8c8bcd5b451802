// Site files are bash, with functions, arrays and exports, so bash reads them and prints their values.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainer::sweep {

/// Each member holds the variable of its name in a site file, such as site_cores_per_node.
struct Site {
  std::optional<int> cores_per_node;
  std::optional<int> ranks_per_node;
  std::optional<int> gpus_per_node;
  std::optional<int> cores_per_gpu;
  std::vector<std::string> cpu_sbatch;
  std::vector<std::string> gpu_sbatch;
  std::vector<std::string> environment;  ///< The whole environment after the file has run, as NAME=VALUE.
};

/// Reads the site that $TRAINER_SITE names, else the generic one. Throws InputError.
Site load_site(const std::filesystem::path& jobscripts);

/// Makes the site's environment that of this process, so that sbatch and mpirun get what its file exports.
void adopt_environment(const Site& site);

/// Returns $MPIRUN, else the launcher of the MPI that the program `trainer` loads. Throws InputError.
std::string find_mpirun(const std::filesystem::path& jobscripts, const std::string& trainer);

}  // namespace trainer::sweep

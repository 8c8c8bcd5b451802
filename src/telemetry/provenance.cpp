#include "telemetry/provenance.hpp"

#include <fstream>
#include <sstream>

#include "support/environment.hpp"
#include "support/version.hpp"

namespace trainer {
namespace {

std::vector<std::string> split(std::istream&& text, char separator) {
  std::vector<std::string> parts;
  for (std::string part; std::getline(text, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace

std::string cpu_model() {
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string line; std::getline(cpus, line);) {
    // Arm has no model name, only the core's part number.
    if (!line.starts_with("model name") && !line.starts_with("CPU part")) continue;
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos) return line.substr(colon + 2, line.find_last_not_of(' ') - colon - 1);
  }
  return "unknown";
}

Provenance read_provenance() {
  Provenance provenance{
      .version = version(),
      .commit = commit(),
      .compiler = TRAINER_COMPILER,
      .command_line = split(std::ifstream("/proc/self/cmdline"), '\0'),
      .modules = split(std::istringstream(environment("LOADEDMODULES").value_or("")), ':'),
  };
  for (const auto& [field, variable] : {std::pair{"job_id", "SLURM_JOB_ID"},
                                        {"array_job_id", "SLURM_ARRAY_JOB_ID"},
                                        {"array_task_id", "SLURM_ARRAY_TASK_ID"},
                                        {"job_name", "SLURM_JOB_NAME"},
                                        {"cluster", "SLURM_CLUSTER_NAME"},
                                        {"partition", "SLURM_JOB_PARTITION"},
                                        {"node_list", "SLURM_JOB_NODELIST"}}) {
    if (const auto value = environment(variable)) provenance.slurm[field] = *value;
  }
  return provenance;
}

}  // namespace trainer

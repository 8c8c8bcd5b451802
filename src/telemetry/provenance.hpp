#pragma once

#include <map>
#include <string>
#include <vector>

namespace trainer {

struct Provenance {
  std::string version;
  std::string commit;
  std::string compiler;
  std::map<std::string, std::string> libraries;
  std::string cpu;
  std::string gpu;
  std::string instruction_set;
  std::vector<std::string> command_line;
  std::vector<std::string> modules;
  std::map<std::string, std::string> slurm;
};

/// Returns what the build and the environment say. The caller adds the hardware and the libraries.
Provenance read_provenance();

/// Returns the name of this machine's processor.
std::string cpu_model();

}  // namespace trainer

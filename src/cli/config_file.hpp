// --config: a flag a line, in the flat part of TOML or as one would type it.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace trainer {

struct ConfigLine {
  std::string name;  ///< Without leading dashes
  std::optional<std::string> value;
};

/// Calls `apply` with each setting of `file`, which is a path or a shipped recipe's name. Throws InputError,
/// and adds the file and the line to one from `apply`.
void read_config_file(const std::string& file, const std::function<void(const ConfigLine&)>& apply);

}  // namespace trainer

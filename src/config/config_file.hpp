// Reads the files that --config names. They are flat TOML, in which a line may also be written as one would
// type the flag: `--name value`, `name: value`, a toggle's bare name, or a value without quotes.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace trainer {

struct ConfigEntry {
  std::string name;                  ///< The flag without its leading dashes.
  std::optional<std::string> value;  ///< A list's elements are joined by commas.
  bool is_yes_or_no = false;         ///< The value is a word such as false, off or none, without quotes.
};

/// Calls `apply` with each setting of `file`, which is a path or a shipped recipe's name, in order. Throws
/// InputError, and adds the file and the line to one from `apply`. Returns the file's path.
std::string read_config_file(const std::string& file, const std::function<void(const ConfigEntry&)>& apply);

}  // namespace trainer

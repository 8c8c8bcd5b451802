#pragma once

#include <optional>
#include <string>

namespace trainer {

/// The variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// The number that the variable starts with: OMP_NUM_THREADS may hold a list.
std::optional<long> environment_number(const char* name);

/// For the libraries that this process starts. No other thread may be reading the environment.
void set_environment(const char* name, const std::string& value);

std::string host_name();

/// One word for a POSIX shell, whatever is in it.
std::string shell_quoted(const std::string& text);

}  // namespace trainer

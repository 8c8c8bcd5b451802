#pragma once

#include <optional>
#include <string>

namespace trainer {

/// Returns the variable's value, or nothing if it is unset or empty.
std::optional<std::string> environment(const char* name);

/// Returns the number that the value starts with. The rest is ignored because OMP_NUM_THREADS may hold a
/// list.
std::optional<long> environment_number(const char* name);

/// Sets a variable for libraries that start later. No other thread may be reading the environment.
void set_environment(const char* name, const std::string& value);

std::string host_name();

/// Quotes any text so that a POSIX shell reads it as one word.
std::string shell_quoted(const std::string& text);

}  // namespace trainer

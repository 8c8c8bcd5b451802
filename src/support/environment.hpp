#pragma once

#include <csignal>
#include <optional>
#include <string>

#include <fcntl.h>
#include <unistd.h>

namespace trainer {

/// Returns the variable's value, or nothing if it is unset or empty.
std::optional<std::string> environment(const char* name);

/// Returns the number that the value starts with. The rest is ignored because OMP_NUM_THREADS may hold a
/// list.
std::optional<long> environment_number(const char* name);

/// Sets a variable for libraries that start later. No other thread may be reading the environment.
void set_environment(const char* name, const std::string& value);

std::string host_name();

/// Makes it safe to print, whatever has become of the standard streams. Call it before any file is opened.
inline void guard_standard_streams() {
  // A closed stream's number would go to the next file that is opened, and messages into that file.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) static_cast<void>(open("/dev/null", O_RDWR));
  }
  // A write to a broken pipe then only fails. Child processes would inherit SIG_IGN, but not a handler.
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  static_cast<void>(sigaction(SIGPIPE, &action, nullptr));
}

}  // namespace trainer

#include "support/subprocess.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <memory>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace trainer {
namespace {

/// A signal handler can reach nothing but static storage.
std::atomic<bool> signal_was_caught = false;

[[noreturn]] void throw_system_error(std::string_view action, int error = errno) {
  throw Error(fmt::format("cannot {}: {}", action, std::strerror(error)));
}

/// `streams` maps the child's standard streams to the files that take their place.
int spawn_and_wait(Argv command, const std::map<int, int>& streams) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  const auto check = [&](int error) {
    if (error != 0) throw_system_error("start " + command.front(), error);
  };
  posix_spawn_file_actions_t actions{};
  check(posix_spawn_file_actions_init(&actions));
  const std::shared_ptr<void> cleanup(&actions, posix_spawn_file_actions_destroy);
  for (const auto& [stream, file] : streams) check(posix_spawn_file_actions_adddup2(&actions, file, stream));
  pid_t child = 0;
  check(posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_system_error("wait for " + command.front());
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

bool can_execute(const std::string& program) {
  const auto is_in = [&](const std::filesystem::path& folder) {
    std::error_code error;
    return std::filesystem::is_regular_file(folder / program, error) &&
           access((folder / program).c_str(), X_OK) == 0;
  };
  if (program.find('/') != std::string::npos) return is_in(".");
  return std::ranges::any_of(split(environment("PATH").value_or("/bin:/usr/bin"), ':'), is_in);
}

int run_program(const Argv& command) { return spawn_and_wait(command, {}); }

int run_with_log(const Argv& command, const std::filesystem::path& log) {
  const FileDescriptor input("/dev/null", O_RDONLY), output(log, O_WRONLY | O_CREAT | O_TRUNC);
  if (output.get() < 0) throw_system_error("open " + log.string());
  return spawn_and_wait(
      command, {{STDIN_FILENO, input.get()}, {STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}});
}

CapturedOutput capture_output(const Argv& command, std::string_view input) {
  // Unlike a pipe, a file never blocks its writer and never raises SIGPIPE.
  const FileDescriptor in(memfd_create("input", MFD_CLOEXEC)), out(memfd_create("output", MFD_CLOEXEC));
  if (out.get() < 0 || pwrite(in.get(), input.data(), input.size(), 0) != std::ssize(input))
    throw_system_error("make a file in memory");
  const int status = spawn_and_wait(command, {{STDIN_FILENO, in.get()}, {STDOUT_FILENO, out.get()}});
  return {status, read_file_start(fmt::format("/proc/self/fd/{}", out.get()), SIZE_MAX)};
}

SignalTrap::SignalTrap(std::initializer_list<int> signals) {
  signal_was_caught = false;
  struct sigaction action = {};
  action.sa_handler = [](int) { signal_was_caught = true; };
  action.sa_flags = SA_RESTART;
  for (const int number : signals) {
    struct sigaction previous = {};
    if (sigaction(number, nullptr, &previous) != 0) throw_system_error("handle signals");
    if (previous.sa_handler == SIG_IGN) continue;
    if (sigaction(number, &action, nullptr) != 0) throw_system_error("handle signals");
    previous_actions_.emplace_back(number, previous);
  }
}

SignalTrap::~SignalTrap() {
  for (const auto& [number, action] : previous_actions_)
    static_cast<void>(sigaction(number, &action, nullptr));
}

bool SignalTrap::caught() const { return signal_was_caught; }

}  // namespace trainer

#include "support/subprocess.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer {
namespace {

/// A signal handler can reach nothing but static storage.
std::atomic<bool> signal_was_caught = false;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void throw_system_error(std::string_view action, int error = errno) {
  throw Error(fmt::format("cannot {}: {}", action, std::strerror(error)));
}

OpenFile open_file(const std::filesystem::path& path, const char* mode) {
  OpenFile file(std::fopen(path.c_str(), mode));
  if (!file) throw_system_error("open " + path.string());
  return file;
}

/// Unlike a pipe, a file never blocks its writer and never raises SIGPIPE.
OpenFile temporary_file(std::string_view contents) {
  OpenFile file(std::tmpfile());
  if (!file || fcntl(fileno(file.get()), F_SETFD, FD_CLOEXEC) != 0 ||
      (!contents.empty() && std::fwrite(contents.data(), contents.size(), 1, file.get()) != 1) ||
      std::fflush(file.get()) != 0 || std::fseek(file.get(), 0, SEEK_SET) != 0) {
    throw_system_error("write a temporary file in /tmp");
  }
  return file;
}

std::string read_from_start(std::FILE* file) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (const ssize_t size = pread(fileno(file), buffer.data(), buffer.size(), text.size())) {
    if (size < 0) throw_system_error("read a temporary file in /tmp");
    text.append(buffer.data(), size);
  }
  return text;
}

/// Says which files become a child's standard streams.
class Redirections {
 public:
  Redirections() { check(posix_spawn_file_actions_init(&actions_)); }
  ~Redirections() { static_cast<void>(posix_spawn_file_actions_destroy(&actions_)); }
  Redirections(const Redirections&) = delete;
  Redirections& operator=(const Redirections&) = delete;

  void add(int stream, const OpenFile& file) {
    check(posix_spawn_file_actions_adddup2(&actions_, fileno(file.get()), stream));
  }
  const posix_spawn_file_actions_t* get() const { return &actions_; }

 private:
  static void check(int error) {
    if (error != 0) throw_system_error("redirect a program's output", error);
  }

  posix_spawn_file_actions_t actions_{};
};

int spawn_and_wait(Argv command, const Redirections& redirections) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  pid_t child = 0;
  if (const int error = posix_spawnp(&child, argv[0], redirections.get(), nullptr, argv.data(), environ)) {
    throw_system_error("start " + command.front(), error);
  }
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
  const OpenFile input = open_file("/dev/null", "re");
  const OpenFile output = open_file(log, "we");
  Redirections redirections;
  redirections.add(STDIN_FILENO, input);
  redirections.add(STDOUT_FILENO, output);
  redirections.add(STDERR_FILENO, output);
  return spawn_and_wait(command, redirections);
}

CapturedOutput capture_output(const Argv& command, std::string_view input) {
  const OpenFile input_file = temporary_file(input);
  const OpenFile output_file = temporary_file({});
  Redirections redirections;
  redirections.add(STDIN_FILENO, input_file);
  redirections.add(STDOUT_FILENO, output_file);
  const int status = spawn_and_wait(command, redirections);
  return {status, read_from_start(output_file.get())};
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

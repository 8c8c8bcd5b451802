#include "launch/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <string_view>
#include <utility>

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr std::array stop_signals{SIGUSR1, SIGTERM, SIGINT, SIGHUP};

// A signal handler can reach only globals.
std::atomic<int> received_signal{0};

void note_signal(int signal) { received_signal = signal; }

[[noreturn]] void exit_with_message(std::string_view message) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(ExitCode::failed));
}

void on_startup_timeout(int /*signal*/) {
  exit_with_message(
      "trainer: error: the ranks have not met after 10 minutes of start-up; one has probably died or cannot "
      "be reached. Look for its error above, and give srun --kill-on-bad-exit\n");
}

void on_shutdown_timeout(int /*signal*/) {
  exit_with_message(
      "trainer: error: a rank has not answered for 2 minutes of shut-down. Ending the job; all that it had "
      "to save is saved\n");
}

void on_abort_timeout(int /*signal*/) { _exit(static_cast<int>(ExitCode::failed)); }

struct sigaction install(int signal, void (*handler)(int), unsigned flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  struct sigaction previous{};
  if (sigaction(signal, &action, &previous) != 0) throw Error("cannot install a signal handler");
  return previous;
}

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : stop_signals) sigaddset(&signals, signal);
  static_cast<void>(pthread_sigmask(how, &signals, nullptr));  // It fails only for an unknown `how`.
}

}  // namespace

void hold_stop_signals() { mask_stop_signals(SIG_BLOCK); }

StopSignals::StopSignals() {
  received_signal = 0;
  install(SIGXFSZ, SIG_IGN);  // Exceeding ulimit -f then fails the write, like a full disk.
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    const int signal = stop_signals[i];
    const bool is_under_nohup = signal == SIGHUP && sigaction(signal, nullptr, &previous_[i]) == 0 &&
                                previous_[i].sa_handler == SIG_IGN;
    if (!is_under_nohup) previous_[i] = install(signal, note_signal, signal == SIGINT ? SA_RESETHAND : 0);
  }
  mask_stop_signals(SIG_UNBLOCK);
}

bool StopSignals::received() const { return received_signal != 0; }

void StopSignals::restore() const {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    static_cast<void>(sigaction(stop_signals[i], &previous_[i], nullptr));
  }
  if (received()) static_cast<void>(std::raise(received_signal));
}

Deadline::Deadline(Waiting waiting) {
  constexpr std::array<std::pair<unsigned, void (*)(int)>, 3> by_waiting{
      {{600, on_startup_timeout}, {120, on_shutdown_timeout}, {5, on_abort_timeout}}};
  const auto [seconds, handler] = by_waiting.at(static_cast<std::size_t>(waiting));
  install(SIGALRM, handler);
  alarm(seconds);
}

Deadline::~Deadline() { alarm(0); }

}  // namespace trainer

#include "launch/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <string_view>

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr std::array stop_signals{SIGUSR1, SIGTERM, SIGINT};

// A handler can reach nothing but a global. Blocking the signals and polling for them would need none,
// but libraries start threads before main() that would not have them blocked.
std::atomic<int> received_signal{0};

void note_signal(int signal) { received_signal = signal; }

void leave(int /*signal*/) { _exit(static_cast<int>(ExitCode::failed)); }

void leave_unstarted(int signal) {
  constexpr std::string_view message =
      "trainer: error: MPI has not started after 10 minutes; a rank has probably died or cannot be reached. "
      "Look for its error above, and give srun --kill-on-bad-exit\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  leave(signal);
}

struct sigaction install(int signal, void (*handler)(int), unsigned flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  struct sigaction previous{};
  if (sigaction(signal, &action, &previous) != 0) throw Error("cannot install a signal handler");
  return previous;
}

}  // namespace

StopSignals::StopSignals() {
  received_signal = 0;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    previous_[i] = install(stop_signals[i], note_signal, stop_signals[i] == SIGINT ? SA_RESETHAND : 0);
  }
}

StopSignals::~StopSignals() { restore(); }

bool StopSignals::received() const { return received_signal != 0; }

void StopSignals::give_back() const {
  restore();
  if (received()) static_cast<void>(std::raise(received_signal));
}

void StopSignals::restore() const {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    static_cast<void>(sigaction(stop_signals[i], &previous_[i], nullptr));
  }
}

Deadline::Deadline(Waiting waiting) {
  constexpr std::array<unsigned, 3> seconds{600, 120, 5};  // by Waiting
  install(SIGALRM, waiting == Waiting::for_mpi_to_start ? leave_unstarted : leave);
  alarm(seconds.at(static_cast<std::size_t>(waiting)));
}

Deadline::~Deadline() { alarm(0); }

}  // namespace trainer

#include "comm/nccl/stall_monitor.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <utility>

#include "support/error.hpp"

namespace trainer::nccl {

StallMonitor::StallMonitor(int rank, double seconds, std::function<TaskStatus()> poll)
    : rank_(rank), seconds_(seconds), poll_(std::move(poll)), thread_([this] {
        try {
          watch();
        } catch (const std::exception& error) {
          std::fprintf(stderr, "trainer: rank %d: %s\n", rank_, error.what());
          _exit(static_cast<int>(ExitCode::failed));
        }
      }) {}

StallMonitor::~StallMonitor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void StallMonitor::watch() {
  constexpr std::chrono::milliseconds interval{200};
  // The timeout is counted in polls, so that time spent suspended does not count against a job.
  const double allowed_polls = seconds_ / std::chrono::duration<double>(interval).count();
  std::uint64_t finished = 0;
  std::uint64_t idle_polls = 0;
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, interval, [&] { return stopping_; })) {
    const TaskStatus status = poll_();
    idle_polls = status.waiting && status.finished == finished ? idle_polls + 1 : 0;
    finished = status.finished;
    if (seconds_ > 0 && idle_polls > allowed_polls) {
      throw Error(
          "NCCL has waited " + std::to_string(std::lround(seconds_)) +
          " s for another rank, which has died or cannot be reached; look for its error in the log, or "
          "run again with NCCL_DEBUG=INFO");
    }
  }
}

}  // namespace trainer::nccl

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace trainer::nccl {

/// A thread that ends the process when pending work stops finishing. NCCL does not notice a dead peer on the
/// same node, and its abort can hang too, so only _exit is reliable. The launcher then ends the job.
class StallMonitor {
 public:
  struct TaskStatus {
    std::uint64_t finished = 0;
    bool waiting = false;
  };

  /// `poll` runs on the thread a few times a second, and may throw to end the process with its message.
  StallMonitor(int rank, double seconds, std::function<TaskStatus()> poll);
  StallMonitor(const StallMonitor&) = delete;
  StallMonitor& operator=(const StallMonitor&) = delete;
  ~StallMonitor();

 private:
  void watch();

  int rank_;
  double seconds_;
  std::function<TaskStatus()> poll_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trainer::nccl

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace trainer::nccl {

/// A thread that ends the process when work stops finishing. NCCL does not notice a dead peer on the same
/// node, and its abort can hang too, so the only way out that always works is _exit. The launcher then ends
/// the job.
class Deadline {
 public:
  struct Progress {
    std::uint64_t finished = 0;
    bool waiting = false;
  };

  /// `poll` runs on the thread a few times a second, and may throw to end the process with its message.
  Deadline(int rank, double seconds, std::function<Progress()> poll);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

 private:
  void watch();

  int rank_;
  double seconds_;
  std::function<Progress()> poll_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace trainer::nccl

#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace trainer {

/// Bounds the memory of the images that a loader's threads decode at one time. An image that is larger than
/// the whole budget is decoded alone.
class DecodingBudget {
 public:
  explicit DecodingBudget(std::size_t bytes) : limit_(bytes) {}

  /// Waits for its bytes, and holds them while it lives.
  class Lease {
   public:
    Lease(DecodingBudget& budget, std::size_t bytes) : budget_(budget), bytes_(bytes) {
      std::unique_lock lock(budget.mutex_);
      budget.released_.wait(lock, [&] { return budget.used_ == 0 || budget.used_ + bytes <= budget.limit_; });
      budget.used_ += bytes;
    }
    ~Lease() {
      const std::lock_guard lock(budget_.mutex_);
      budget_.used_ -= bytes_;
      budget_.released_.notify_all();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

   private:
    DecodingBudget& budget_;
    std::size_t bytes_;
  };

 private:
  const std::size_t limit_;
  std::size_t used_ = 0;
  std::mutex mutex_;
  std::condition_variable released_;
};

}  // namespace trainer

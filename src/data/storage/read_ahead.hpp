#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace trainer {

/// Prefetches a sequence of items with many concurrent reads, to hide the latency of a parallel file system.
/// Its threads only wait for I/O, so they need no cores of their own.
class ReadAhead {
 public:
  /// The function must be thread-safe. Its exceptions are rethrown by take().
  using Read = std::function<std::string(std::size_t item)>;

  struct Options {
    /// The number of concurrent reads. With 0, take() does the reading itself.
    int threads = 0;
    /// No further read starts while this much has been read and not yet taken.
    std::size_t buffer_bytes = std::size_t{32} << 20;
    /// Each thread calls it first. It must not throw.
    std::function<void()> on_thread_start;
  };

  explicit ReadAhead(const Options& options);

  /// Discards the rest of the previous sequence, and starts reading items 0 to `count` - 1. No take() may be
  /// in progress.
  void start(std::size_t count, Read read);
  /// Waits for the item. Any thread may call it, once for each item.
  std::string take(std::size_t item);

 private:
  struct Result {
    std::string bytes;
    std::exception_ptr error;
  };

  bool may_start_a_read() const;
  void wake_a_thread();
  void work(const std::stop_token& stop);

  const std::size_t buffer_bytes_;
  const std::size_t buffer_items_;

  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::condition_variable has_read_;
  Read read_;
  std::size_t count_ = 0;
  std::size_t started_ = 0;
  std::size_t demanded_ = 0;  ///< This is one past the highest item passed to take().
  int in_flight_ = 0;
  int idle_threads_ = 0;
  bool is_waking_ = false;  ///< An idle thread has been notified and has not yet run.
  std::map<std::size_t, Result> results_;
  std::size_t result_bytes_ = 0;

  std::vector<std::jthread> threads_;  ///< Declared last, so that the threads are joined first.
};

}  // namespace trainer

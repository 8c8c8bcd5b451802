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

/// Reads a sequence of items before they are needed, many at once, which is the only way to hide the latency
/// of a parallel file system. Its threads do nothing but wait for reads, so they need no cores of their own.
class ReadAhead {
 public:
  /// Must be thread-safe. What it throws is kept for take().
  using Read = std::function<std::string(std::size_t item)>;

  struct Options {
    /// Reads under way at once. With 0, take() does the reading itself.
    int threads = 0;
    /// No further read starts while this much has been read and not yet taken.
    std::size_t buffer_bytes = std::size_t{32} << 20;
    /// Each thread calls it first. It must not throw.
    std::function<void()> on_thread_start;
  };

  explicit ReadAhead(const Options& options);

  /// Drops what is left of the last sequence, and starts on the items from 0 to `count` - 1. No take() may be
  /// under way.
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
  std::size_t demanded_ = 0;  ///< One past the highest item that take() was asked for
  int under_way_ = 0;
  int idle_threads_ = 0;
  bool is_waking_ = false;  ///< An idle thread has been notified, and has not yet run
  std::map<std::size_t, Result> results_;
  std::size_t result_bytes_ = 0;

  std::vector<std::jthread> threads_;  ///< Last, so that they end before what they use
};

}  // namespace trainer

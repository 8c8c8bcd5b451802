#include "data/storage/read_ahead.hpp"

#include <algorithm>
#include <utility>

namespace trainer {
namespace {

/// While one slow read blocks the head of the sequence, each other thread can finish this many reads.
constexpr std::size_t buffered_items_per_thread = 4;

}  // namespace

ReadAhead::ReadAhead(const Options& options)
    : buffer_bytes_(options.buffer_bytes), buffer_items_(buffered_items_per_thread * options.threads) {
  for (int i = 0; i < options.threads; ++i) {
    threads_.emplace_back([this, on_start = options.on_thread_start](const std::stop_token& stop) {
      if (on_start) on_start();
      work(stop);
    });
  }
}

void ReadAhead::start(std::size_t count, Read read) {
  std::unique_lock lock(mutex_);
  count_ = 0;
  has_read_.wait(lock, [&] { return in_flight_ == 0; });
  results_.clear();
  result_bytes_ = started_ = demanded_ = 0;
  count_ = count;
  read_ = std::move(read);
  wake_a_thread();
}

std::string ReadAhead::take(std::size_t item) {
  if (threads_.empty()) return read_(item);
  std::unique_lock lock(mutex_);
  demanded_ = std::max(demanded_, item + 1);
  if (item >= started_) wake_a_thread();
  has_read_.wait(lock, [&] { return results_.contains(item); });
  Result result = std::move(results_.extract(item).mapped());
  result_bytes_ -= result.bytes.size();
  // Waking a thread costs more than reading a cached file, so the buffer is refilled in bursts.
  if (results_.size() + in_flight_ + threads_.size() <= buffer_items_) wake_a_thread();
  if (result.error) std::rethrow_exception(result.error);
  return std::move(result.bytes);
}

bool ReadAhead::may_start_a_read() const {
  const bool has_room = results_.size() + in_flight_ < buffer_items_ && result_bytes_ < buffer_bytes_;
  // A demanded item is read even if the buffer is full, or take() would deadlock.
  return started_ < count_ && (has_room || started_ < demanded_);
}

void ReadAhead::wake_a_thread() {
  if (idle_threads_ == 0 || is_waking_ || !may_start_a_read()) return;
  is_waking_ = true;
  has_room_.notify_one();
}

void ReadAhead::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!may_start_a_read()) {
      ++idle_threads_;
      has_room_.wait(lock, stop, [&] { return is_waking_; });
      --idle_threads_;
      is_waking_ = false;
      continue;
    }
    const std::size_t item = started_++;
    ++in_flight_;
    // Each thread wakes the next, so a fast file system is read with few of them.
    wake_a_thread();
    lock.unlock();
    Result result;
    try {
      result.bytes = read_(item);
    } catch (...) {
      result.error = std::current_exception();
    }
    lock.lock();
    --in_flight_;
    result_bytes_ += result.bytes.size();
    results_.emplace(item, std::move(result));
    if (item < demanded_ || count_ == 0) has_read_.notify_all();
  }
}

}  // namespace trainer

#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <unordered_map>

#include "data/dataset.hpp"

namespace trainer {

/// Caches files until its budget is spent, and is thread-safe. It never evicts, because every epoch reads in
/// a new order and so all files are equally likely to be needed.
class FileCache {
 public:
  FileCache(const Dataset& dataset, std::size_t bytes) : dataset_(dataset), free_bytes_(bytes) {}

  /// Has the same contract as Dataset::read().
  std::string read(std::size_t image) {
    if (dataset_.is_packed()) return dataset_.read(image);
    std::unique_lock lock(mutex_);
    if (const auto found = files_.find(image); found != files_.end()) {
      // Entries never change or move, so they can be copied without holding up the other threads.
      const std::string& kept = found->second;
      lock.unlock();
      return kept;
    }
    lock.unlock();
    std::string bytes = dataset_.read(image);
    const std::size_t cost = bytes.size() + overhead_per_file;
    lock.lock();
    if (cost <= free_bytes_ && files_.emplace(image, bytes).second) free_bytes_ -= cost;
    return bytes;
  }

 private:
  static constexpr std::size_t overhead_per_file = 96;

  const Dataset& dataset_;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::string> files_;
  std::size_t free_bytes_;
};

}  // namespace trainer

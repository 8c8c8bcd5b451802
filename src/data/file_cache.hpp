#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "data/dataset.hpp"

namespace trainer {

/// Keeps the files that are read first until its memory is spent. It evicts nothing: every epoch reads in
/// a new order, so no file is worth more than another. Thread-safe.
class FileCache {
 public:
  FileCache(const Dataset& dataset, std::size_t bytes) : dataset_(dataset), room_(bytes) {}

  /// As Dataset::read().
  std::string_view read(std::size_t image, std::string& buffer) {
    if (dataset_.is_mapped()) return dataset_.read(image, buffer);
    std::unique_lock lock(mutex_);
    if (const auto found = files_.find(image); found != files_.end()) return found->second;
    lock.unlock();
    const std::string_view bytes = dataset_.read(image, buffer);
    const std::size_t cost = bytes.size() + overhead_per_file;
    lock.lock();
    if (cost <= room_ && files_.emplace(image, bytes).second) room_ -= cost;
    return bytes;
  }

 private:
  static constexpr std::size_t overhead_per_file = 96;

  const Dataset& dataset_;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::string> files_;
  std::size_t room_;
};

}  // namespace trainer

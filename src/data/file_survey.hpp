// Looks at every file of a split, to tell whether any has changed.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <vector>

#include "data/dataset.hpp"
#include "data/seen_images.hpp"

namespace trainer {

/// Returns the checksums of the images from `first` up to `end`.
Checksums read_checksums(const Dataset& dataset, std::size_t first, std::size_t end,
                         const PassOptions& options);

/// Returns a hash that changes when any image does. It calls stat() on every file of a folder, so one rank
/// should compute it and broadcast it.
std::uint64_t stamp_of(const Dataset& dataset, const PassOptions& options);

/// Checkpoints hold these hashes, so later versions must keep them as they are.
struct SurveyedSplit {
  /// Of all images' bytes, in a pack or in a folder of up to 1 GiB.
  std::optional<std::uint64_t> contents;
  /// Of the files' sizes and times in a larger folder. It is 0 for a smaller one, whose copies are the same
  /// data.
  std::optional<std::uint64_t> times;
};

/// Works in the background, so that a new run need not wait for it.
class FileSurvey {
 public:
  FileSurvey(std::vector<Dataset> splits, const ReadAhead::Options& reads);
  ~FileSurvey() { is_cancelled_ = true; }
  FileSurvey(const FileSurvey&) = delete;
  FileSurvey& operator=(const FileSurvey&) = delete;

  /// Returns whether it has ended within that time.
  bool wait_for(std::chrono::seconds time) const {
    return result_.wait_for(time) == std::future_status::ready;
  }
  /// Returns whether it has advanced since the last call.
  bool has_advanced() { return has_advanced_.exchange(false); }
  /// Waits for it, and throws Error if the file system failed.
  const std::vector<SurveyedSplit>& result() const { return result_.get(); }

 private:
  std::atomic<bool> is_cancelled_ = false, has_advanced_ = false;
  std::shared_future<std::vector<SurveyedSplit>>
      result_;  ///< Its destructor waits for work that uses the rest.
};

}  // namespace trainer

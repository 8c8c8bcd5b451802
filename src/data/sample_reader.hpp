#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "data/decode.hpp"
#include "data/file_cache.hpp"
#include "data/loader.hpp"
#include "model/resample.hpp"
#include "support/random.hpp"

namespace trainer {

/// A batch's pixels. Threads take room as they need it, so only the pages that small images fill are used.
class PixelArena {
 public:
  explicit PixelArena(std::size_t bytes) : pixels_(std::make_unique_for_overwrite<std::uint8_t[]>(bytes)) {}

  std::uint8_t* data() const { return pixels_.get(); }
  std::size_t take(std::size_t bytes) { return used_.fetch_add(bytes); }
  void clear() { used_ = 0; }

 private:
  std::unique_ptr<std::uint8_t[]> pixels_;
  std::atomic<std::size_t> used_ = 0;
};

/// What one position of an epoch yields.
struct Loaded {
  std::optional<Sample> sample;
  std::size_t image = 0;  ///< That the sample shows
  std::string skipped;    ///< Names the position's own image and its fault, if it was bad
};

/// The image that is due at `position` of an epoch.
std::size_t image_at(std::size_t position, int epoch, const Dataset& dataset, const LoaderOptions& options);

/// Turns positions into samples. Each thread has its own.
class SampleReader {
 public:
  SampleReader(const Dataset& dataset, FileCache& cache, const LoaderOptions& options);

  /// `read_own_file` gives the bytes of the position's own image, as Dataset::read() does.
  Loaded load(int epoch, std::size_t position, const std::function<std::string()>& read_own_file,
              PixelArena& arena);

 private:
  /// Throws BadImage.
  Sample load_image(std::size_t image, std::string_view file, Random& random, PixelArena& arena);

  const Dataset& dataset_;
  FileCache& cache_;
  const LoaderOptions& options_;
  Resampler resampler_;
  Image decoded_;
};

}  // namespace trainer

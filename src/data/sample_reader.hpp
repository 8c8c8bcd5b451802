#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "data/decoding_budget.hpp"
#include "data/file_cache.hpp"
#include "data/images/decode.hpp"
#include "data/loader.hpp"
#include "model/resample.hpp"
#include "support/random.hpp"

namespace trainer {

/// A bump allocator for a batch's pixels, shared by the threads. Small images touch only the pages they fill.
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

/// The result of loading one position of an epoch.
struct LoadedSample {
  std::optional<Sample> sample;
  std::size_t image = 0;  ///< This is the index of the image that the sample shows.
  std::string skipped;    ///< If the position's own image was bad, this names it and the cause.
  std::string warning;    ///< If the decoder had doubts about the image, this names it and them.
};

/// Returns the index of the image at `position` of an epoch.
std::size_t image_at(std::size_t position, int epoch, const Dataset& dataset, const LoaderOptions& options);

/// Turns positions into samples. Each thread has its own.
class SampleReader {
 public:
  SampleReader(const Dataset& dataset, FileCache& cache, DecodingBudget& budget,
               const LoaderOptions& options);

  /// `read_own_file` gives the bytes of the position's own image, as Dataset::read() does.
  LoadedSample load(int epoch, std::size_t position, const std::function<std::string()>& read_own_file,
                    PixelArena& arena);

 private:
  /// Throws BadImage.
  void load_image(std::string_view file, Random& random, PixelArena& arena, LoadedSample& loaded);
  Sample crop(const Image& decoded, Random& random, PixelArena& arena);

  const Dataset& dataset_;
  FileCache& cache_;
  DecodingBudget& budget_;
  const LoaderOptions& options_;
  Resampler resampler_;
  Image reused_;  ///< Small images are decoded into this, which saves an allocation each.
};

}  // namespace trainer

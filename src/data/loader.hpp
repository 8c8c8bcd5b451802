// Batches as a pure function of (seed, epoch, position): the number of ranks and threads changes nothing.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "model/batch.hpp"

namespace trainer {

class Dataset;

enum class Transform {
  random_crop,  ///< torchvision's RandomResizedCrop and RandomHorizontalFlip
  center_crop,  ///< Resize(image_size * 256 / 224) and CenterCrop
  resize,       ///< The whole image to image_size x image_size
};

struct LoaderOptions {
  int image_size = 0;
  int batch_size = 0;
  Transform transform = Transform::resize;
  bool shuffle = false;
  std::uint64_t seed = 0;
  /// Those that decode. They sleep whenever they are far enough ahead. With 0, next() does the work itself.
  int threads = 1;
  /// Reads to keep under way. With 0, whoever decodes a file reads it.
  int io_threads = 0;
  bool skip_bad_images = false;
  /// Memory that it may spend to keep files that it has read.
  std::size_t cache_bytes = 0;
  /// Each loader thread calls it first, for instance to widen the affinity that it inherited.
  /// It must not throw.
  std::function<void()> on_thread_start;
  /// The thread that finishes a batch calls it with the time at which work on that batch began.
  std::function<void(std::chrono::steady_clock::time_point)> on_batch_loaded;
};

/// A rank's part of an epoch. Its batch k holds the positions from first + k * stride of the epoch's order,
/// cut short at the end of the data set. No batch may be empty.
struct BatchSequence {
  int epoch = 0;
  std::size_t first = 0;
  std::size_t stride = 0;
  std::size_t batches = 0;
};

class Loader {
 public:
  virtual ~Loader() = default;

  /// Drops what is left of the last sequence and starts to load ahead.
  virtual void start(const BatchSequence& sequence) = 0;
  /// Valid until the next call of next() or start(). Throws InputError that names a bad image.
  virtual Batch next() = 0;
  /// Bad images in the batches returned so far. Shuffled batches get another image in their place. Others
  /// only shrink, perhaps to nothing, so that no image counts twice.
  virtual std::size_t skipped_images() const = 0;
  /// The data set's number for each sample of the last batch. Empty for random data.
  virtual std::span<const std::size_t> last_images() const { return {}; }
  /// Whether decoding has so far spent longer waiting for files than working on them.
  virtual bool is_bound_by_reads() const { return false; }
};

/// `dataset` must outlive the loader.
std::unique_ptr<Loader> make_loader(const Dataset& dataset, const LoaderOptions& options);

/// Random pixels and labels, made once, for benchmarks.
std::unique_ptr<Loader> make_random_loader(int image_size, int batch_size, int classes, std::uint64_t seed);

/// The most that a loader holds in batches and in files read ahead, apart from its cache.
std::size_t loader_memory(const LoaderOptions& options);

}  // namespace trainer

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "data/storage/index.hpp"
#include "data/storage/tree.hpp"

namespace trainer {

struct StoredFile {
  std::vector<std::size_t> images;  ///< Links let one file stand for several.
  std::string bytes;
  std::string problem;  ///< If the file cannot be read, this says why, as a BadImage does.
};

/// One split's images and labels, as `trainer pack` reads them.
class PackSource {
 public:
  virtual ~PackSource() = default;

  virtual const Index& index() const = 0;
  /// Returns the path that the index's names are relative to, which may lead into an archive.
  virtual std::filesystem::path location() const = 0;
  /// Returns the image's location for use in messages.
  virtual std::string describe(std::size_t image) const = 0;
  /// Returns whether read_files() follows the index.
  virtual bool reads_in_order() const { return false; }
  /// Passes each image to `take` once, in the order that is fastest to read. Throws InputError.
  virtual void read_files(const std::function<void(StoredFile)>& take) const = 0;
};

struct SourceRequest {
  std::filesystem::path path;
  std::string split;  ///< It is empty if the source has only one.
  ListingOptions listing;
  /// It is called often while the source is listed, and may throw to cancel that.
  std::function<void()> check_for_stop = [] {};
};

/// Returns the most that a file may unpack to. Images hardly compress, so more is a decompression bomb.
inline std::uint64_t most_unpacked_bytes(std::uint64_t file_bytes) { return (32 << 20) + 250 * file_bytes; }

}  // namespace trainer

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "data/archives/pack_source.hpp"
#include "data/dataset.hpp"
#include "support/files.hpp"

namespace trainer {

/// Reads an open folder or pack in its own order.
class DatasetSource final : public PackSource {
 public:
  explicit DatasetSource(Dataset dataset, ReadAhead::Options reads = {})
      : dataset_(std::move(dataset)), reads_(std::move(reads)) {}

  const Index& index() const override { return dataset_.index(); }
  std::filesystem::path location() const override { return dataset_.path(); }
  std::string describe(std::size_t image) const override { return dataset_.describe(image); }
  bool reads_in_order() const override { return true; }
  void read_files(const std::function<void(StoredFile)>& take) const override;

 private:
  Dataset dataset_;
  ReadAhead::Options reads_;
};

enum class BadImages {
  refuse,     ///< Decodes every image, and throws InputError at the first bad one.
  leave_out,  ///< Decodes every image, and skips each bad one with a warning.
  keep,       ///< Copies without decoding. An unreadable file becomes an empty image.
};

struct PackOptions {
  BadImages bad_images = BadImages::refuse;
  /// An image with a longer side is shrunk and stored as a new JPEG. BadImages::keep shrinks nothing.
  std::optional<int> max_side;
  std::uint64_t stamp = 0;
  ProgressCallback on_progress;
  FileAccess access = FileAccess::usual;
};

struct PackCounts {
  std::size_t images = 0;  ///< This many were written.
  std::size_t shrunk = 0;  ///< This many of them were made smaller.
};

/// Writes the split atomically as one file, decoding on the OpenMP threads.
PackCounts write_pack(const PackSource& source, const std::filesystem::path& path,
                      const PackOptions& options = {});

/// Returns true for a pack of any format version, even a damaged one.
bool looks_like_pack(const std::filesystem::path& path);

}  // namespace trainer

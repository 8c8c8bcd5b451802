#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "data/dataset.hpp"

namespace trainer {

enum class BadImages {
  refuse,     ///< Decodes every image, and throws InputError at the first bad one.
  leave_out,  ///< Decodes every image, and skips each bad one with a warning.
  keep,       ///< Copies without decoding. An unreadable file becomes an empty image.
};

struct PackOptions {
  BadImages bad_images = BadImages::refuse;
  std::uint64_t stamp = 0;
  ReadAhead::Options reads;
  ProgressCallback on_progress;
};

/// Writes the split atomically as one file, decoding on the OpenMP threads. Returns the number of images
/// written.
std::size_t write_pack(const Dataset& dataset, const std::filesystem::path& path,
                       const PackOptions& options = {});

/// Returns true for a pack of any format version, even a damaged one.
bool looks_like_pack(const std::filesystem::path& path);

}  // namespace trainer

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "data/dataset.hpp"

namespace trainer {

enum class BadImages {
  refuse,     ///< Decode every image, and throw InputError at the first bad one
  leave_out,  ///< Decode every image, and warn of each bad one
  keep,       ///< Copy without decoding. What cannot be read becomes an empty image
};

struct PackOptions {
  BadImages bad_images = BadImages::refuse;
  std::uint64_t stamp = 0;
  ReadAhead::Options reads;
  ProgressCallback on_progress;
};

/// Writes the split as one file, whole or not at all, decoding on the OpenMP threads. Returns how many images
/// it holds.
std::size_t write_pack(const Dataset& dataset, const std::filesystem::path& path,
                       const PackOptions& options = {});

/// True for a pack of any format, even a damaged one.
bool looks_like_pack(const std::filesystem::path& path);

}  // namespace trainer

// Where images' bytes come from. Any number of threads may read at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "data/pack_format.hpp"
#include "support/files.hpp"

namespace trainer {

/// Throws BadImage when the file is at fault, and Error when the file system is.
void read_image_file(const std::filesystem::path& path, std::string& bytes);

/// A pack, mapped into memory. Throws InputError if it is damaged.
class Pack {
 public:
  explicit Pack(std::filesystem::path path);

  const PackView& view() const { return view_; }
  Index read_index() const;
  /// Valid as long as the pack. Throws BadImage.
  std::string_view read(std::size_t image) const;

 private:
  std::filesystem::path path_;
  MappedFile file_;
  PackView view_;
};

}  // namespace trainer

// A safetensors file holds its header's length in 8 bytes, that header in JSON, and then the tensors' bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace trainer {

/// Refers to a little-endian, row-major tensor, whose bytes need not be aligned.
struct TensorView {
  std::string dtype;  ///< The format's name for the type, such as "F32".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

struct TensorFile {
  std::map<std::string, TensorView> tensors;
  std::map<std::string, std::string> metadata;
};

/// The bytes are not a whole file of tensors. The message completes "cannot use FILE: ...".
class MalformedFile : public InputError {
 public:
  using InputError::InputError;
};

inline std::span<const std::byte> text_bytes(const std::string& file) {
  return std::as_bytes(std::span(file));
}

/// Checks every size and offset against `bytes`, and takes bounded memory whatever the header claims.
TensorFile parse_safetensors(std::span<const std::byte> bytes);

/// Reads only the header, and checks it as parse_safetensors() does. Throws InputError if it cannot be read.
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path);

/// Replaces `path` atomically.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace trainer

#include "weights/integrity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "support/checksum.hpp"

namespace trainer {
namespace {

constexpr const char* tensors_checksum_key = "tensors_checksum";
constexpr const char* metadata_checksum_key = "metadata_checksum";

std::string checksum_of(const std::map<std::string, TensorView>& tensors) {
  std::uint64_t sum = 0;
  for (const auto& [name, tensor] : tensors) sum = checksum(tensor.bytes, checksum(name, sum));
  return hexadecimal(sum);
}

std::string checksum_of(const Metadata& metadata) {
  std::uint64_t sum = 0;
  for (const auto& [key, value] : metadata) {
    if (key != metadata_checksum_key) sum = checksum(value, checksum(key, sum));
  }
  return hexadecimal(sum);
}

bool states(const Metadata& metadata, const char* key, const std::string& value) {
  return metadata.contains(key) && metadata.at(key) == value;
}

std::size_t trailing_zeros(std::span<const std::byte> bytes) {
  return std::find_if(bytes.rbegin(), bytes.rend(), [](std::byte byte) { return byte != std::byte{0}; }) -
         bytes.rbegin();
}

/// Pruning and underflow leave zeros all over a tensor, and not only at its end.
bool has_zeros_only_at_end(const TensorView& tensor, std::size_t least) {
  const std::size_t tail = trailing_zeros(tensor.bytes);
  if (tail < least) return false;
  const std::size_t width = tensor.bytes.size() / std::reduce(tensor.shape.begin(), tensor.shape.end(),
                                                              std::int64_t{1}, std::multiplies());
  const std::size_t before = (tensor.bytes.size() - tail) / width;
  std::size_t zeros = 0;
  for (std::size_t i = 0; i < before; ++i)
    zeros += trailing_zeros(tensor.bytes.subspan(i * width, width)) == width ? 1 : 0;
  return zeros <= before / 100;
}

}  // namespace

void add_tensors_checksum(TensorFile& file) {
  file.metadata[tensors_checksum_key] = checksum_of(file.tensors);
}

void add_metadata_checksum(Metadata& metadata) { metadata[metadata_checksum_key] = checksum_of(metadata); }

void verify_tensors_checksum(const TensorFile& file) {
  if (!states(file.metadata, tensors_checksum_key, checksum_of(file.tensors)))
    throw MalformedFile("its tensors fail their checksum");
}

void verify_metadata_checksum(const Metadata& metadata) {
  if (!states(metadata, metadata_checksum_key, checksum_of(metadata)))
    throw MalformedFile("its header fails its checksum");
}

bool verify_any_checksums(const TensorFile& file) {
  if (file.metadata.contains(metadata_checksum_key)) verify_metadata_checksum(file.metadata);
  if (!file.metadata.contains(tensors_checksum_key)) return false;
  verify_tensors_checksum(file);
  return true;
}

void require_no_unwritten_part(const TensorFile& network, std::span<const std::byte> bytes) {
  constexpr std::size_t least = 64;
  const bool ends_in_zeros = trailing_zeros(bytes) >= least;
  for (const auto& [name, tensor] : network.tensors) {
    // Batch norm's other tensors may rightly be zero.
    const bool is_unwritten =
        name.ends_with("running_var")
            ? !tensor.bytes.empty() && trailing_zeros(tensor.bytes) == tensor.bytes.size()
            : ends_in_zeros && tensor.shape.size() > 1 && has_zeros_only_at_end(tensor, least);
    if (is_unwritten)
      throw MalformedFile(fmt::format("its {} ends in zeros, as after a copy that did not finish", name));
  }
}

}  // namespace trainer

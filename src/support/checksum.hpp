#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace trainer {

/// XXH3, 64 bits: detects damage, not tampering. Pass an earlier result as `seed` to chain pieces.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

inline std::uint64_t checksum(std::string_view text, std::uint64_t seed = 0) {
  return checksum(std::as_bytes(std::span(text)), seed);
}

}  // namespace trainer

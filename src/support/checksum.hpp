#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace trainer {

/// Returns the 64-bit XXH3 hash, which detects damage but not tampering. To hash several buffers as a chain,
/// pass the previous result as `seed`.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

inline std::uint64_t checksum(std::string_view text, std::uint64_t seed = 0) {
  return checksum(std::as_bytes(std::span(text)), seed);
}

/// Adds one checksum to a chain of them. Checkpoints hold such sums, so it must stay as it is.
inline std::uint64_t chain_checksums(std::uint64_t sum, std::uint64_t next) {
  return checksum("", sum ^ next);
}

/// Returns all 16 digits.
std::string hexadecimal(std::uint64_t sum);

}  // namespace trainer

// Reads numbers from an image file, and throws BadImage if it ends before them.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

#include "data/images/bad_image.hpp"

namespace trainer {

inline std::string_view slice(std::string_view file, std::size_t at, std::size_t size) {
  if (at > file.size() || size > file.size() - at) throw BadImage("is cut short");
  return file.substr(at, size);
}

inline std::uint64_t big_endian(std::string_view file, std::size_t at, std::size_t size) {
  std::uint64_t value = 0;
  for (const char byte : slice(file, at, size)) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

inline std::uint64_t little_endian(std::string_view file, std::size_t at, std::size_t size) {
  return __builtin_bswap64(big_endian(file, at, size)) >> (64 - 8 * size);
}

/// Reads a number of at most `digits` digits in a PNM file, after any spaces and comments, and moves `at`
/// past it.
template <typename Number = std::uint64_t>
Number next_pnm_number(std::string_view file, std::size_t& at, std::size_t digits = 32) {
  at = file.find_first_not_of(" \t\r\n", at);
  while (slice(file, at, 1) == "#") at = file.find_first_not_of(" \t\r\n", file.find_first_of("\r\n", at));
  const std::string_view text = file.substr(at, digits);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) throw BadImage("has a damaged header");
  at += end - text.begin();
  return number;
}

}  // namespace trainer

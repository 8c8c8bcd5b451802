// Writes and reads the little-endian fields of indexes and packs.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

static_assert(std::endian::native == std::endian::little);

/// The input is malformed. A caller that knows the file's name converts this to an InputError.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class ByteWriter {
 public:
  void number(std::uint64_t value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

  void text(std::string_view value) {
    number(value.size());
    bytes_ += value;
  }

  void numbers(const std::vector<std::uint32_t>& values) {
    text({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(std::uint32_t)});
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Reads what ByteWriter wrote. Every length is checked against the remaining bytes.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number() {
    std::uint64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return take(number()); }

  std::vector<std::uint32_t> numbers() {
    const std::string_view bytes = text();
    if (bytes.size() % sizeof(std::uint32_t) != 0) throw FormatError("a list ends in half a number");
    std::vector<std::uint32_t> values(bytes.size() / sizeof(std::uint32_t));
    bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
    return values;
  }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw FormatError("a field runs past the end");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::string_view rest_;
};

}  // namespace trainer

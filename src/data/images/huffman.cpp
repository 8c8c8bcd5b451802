#include "data/images/huffman.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace trainer {
namespace {

constexpr unsigned last_coefficient = 63;
/// Two codes of 16 bits with values of this size fit in a full window. An 8-bit JPEG needs no more.
constexpr int max_ac_value_bits = 12;

/// Maps a position in zigzag order to its place in the block. As in libjpeg, all that lie past the end map to
/// the last. The end-of-block code uses that to store its zero where nothing has been stored yet.
constexpr std::array<std::uint8_t, 128> natural_order = [] {
  std::array<std::uint8_t, 128> order{};
  order.fill(last_coefficient);
  std::size_t position = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step, column = diagonal - row;
      if (row < 8 && column < 8) order[position++] = 8 * row + column;
    }
  }
  return order;
}();

std::uint64_t load_big_endian(const std::uint8_t* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return std::endian::native == std::endian::little ? __builtin_bswap64(word) : word;
}

/// A value whose first bit is 0 is negative.
int value_of(HuffmanTable::Code code, std::uint64_t bits) {
  const int mask = code.value_mask;
  const int stored = static_cast<int>(std::rotl(bits, code.length)) & mask;
  return stored - (2 * stored > mask ? 0 : mask);
}

}  // namespace

HuffmanTable::HuffmanTable(Kind kind, std::span<const std::uint8_t, 16> counts,
                           std::span<const std::uint8_t, 256> symbols)
    : kind_(kind), counts_(counts), symbols_(symbols) {
  auto entry = short_codes_.begin();
  std::size_t symbol = 0;
  for (int length = 1; length <= short_bits; ++length) {
    for (int i = 0; i < counts[length - 1]; ++i)
      entry = std::fill_n(entry, 1 << (short_bits - length), code_of(symbols[symbol++], length));
  }
  first_long_code_ = 2 * (entry - short_codes_.begin());
  first_long_symbol_ = symbol;
}

HuffmanTable::Code HuffmanTable::code_of(std::uint8_t symbol, int length) const {
  const int value_bits = symbol % 16, zeros = symbol / 16;
  if (kind_ == Kind::ac && value_bits > max_ac_value_bits) return {};
  const bool ends_block = value_bits == 0 && zeros != 15;
  return {.length = static_cast<std::uint8_t>(length + value_bits),
          .advance = static_cast<std::uint8_t>(ends_block ? 64 : zeros + 1),
          .value_mask = static_cast<std::uint16_t>((1 << value_bits) - 1)};
}

/// The codes of each length are consecutive numbers, which follow on from those of the length before.
[[gnu::noinline]] HuffmanTable::Code HuffmanTable::search(std::uint64_t bits) const {
  std::uint64_t first_code = first_long_code_, first_symbol = first_long_symbol_;
  for (int length = short_bits + 1; length <= 16; ++length) {
    const std::uint64_t rank = (bits >> (64 - length)) - first_code, count = counts_[length - 1];
    if (rank < count) return code_of(symbols_[first_symbol + rank], length);
    first_code = 2 * (first_code + count);
    first_symbol += count;
  }
  return {};
}

inline HuffmanTable::Code HuffmanTable::look_up(std::uint64_t bits) const {
  const Code code = short_codes_[bits >> (64 - short_bits)];
  if (code.length != 0) [[likely]]
    return code;
  return search(bits);
}

void HuffmanReader::refill_buffer() {
  size_ -= window_.next;
  std::memmove(buffer_.data(), &buffer_[window_.next], size_);
  window_.next = 0;
  while (size_ < buffer_bytes && !unread_.empty()) {
    if (unread_.front() == '\xff') {
      const bool is_data = unread_.size() > 1 && unread_[1] == '\0';
      if (is_data) buffer_[size_++] = 0xff;
      unread_.remove_prefix(is_data ? 2 : unread_.size());
      continue;
    }
    const std::string_view room = unread_.substr(0, buffer_bytes - size_);
    const std::string_view plain = room.substr(0, room.find('\xff'));
    std::memcpy(&buffer_[size_], plain.data(), plain.size());
    size_ += plain.size();
    unread_.remove_prefix(plain.size());
  }
}

template <bool Stores>
bool HuffmanReader::decode(const HuffmanTable& dc, const HuffmanTable& ac, std::int16_t& last_dc,
                           std::int16_t* block) {
  Window window = window_;
  // This leaves at least 56 bits in the window, without a branch.
  const auto fill = [&] {
    window.bits |= load_big_endian(&buffer_[window.next]) >> window.count;
    window.next += (63 - window.count) / 8;
    window.count |= 56;
  };
  const auto consume = [&](HuffmanTable::Code code) {
    window.bits <<= code.length;
    window.count -= code.length;
  };

  fill();
  const HuffmanTable::Code first = dc.look_up(window.bits);
  if (first.length == 0) return false;
  last_dc = static_cast<std::int16_t>(last_dc + value_of(first, window.bits));
  if constexpr (Stores) block[0] = last_dc;
  consume(first);

  unsigned position = 0;
  while (position < last_coefficient) {
    fill();
#pragma GCC unroll 2
    for (int i = 0; i < 2 && position < last_coefficient; ++i) {
      const HuffmanTable::Code code = ac.look_up(window.bits);
      if (code.length == 0) return false;
      position += code.advance;
      if constexpr (Stores)
        block[natural_order[position]] = static_cast<std::int16_t>(value_of(code, window.bits));
      consume(code);
    }
  }
  window_ = window;
  return 8 * window.next <= 8 * size_ + window.count;
}

bool HuffmanReader::read_block(const HuffmanTable& dc, const HuffmanTable& ac, std::int16_t& last_dc,
                               std::int16_t* block) {
  if (window_.next + max_block_bytes > size_ && !unread_.empty()) refill_buffer();
  return block != nullptr ? decode<true>(dc, ac, last_dc, block) : decode<false>(dc, ac, last_dc, block);
}

}  // namespace trainer

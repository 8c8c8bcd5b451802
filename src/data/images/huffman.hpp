// Decodes the Huffman codes of a sequential JPEG, which are most of the work of loading a photograph.
// libjpeg's decoder branches on each symbol's kind; this one treats all kinds alike, so that the processor
// mispredicts little but the end of a block. It handles only sound data, and leaves the rest to libjpeg.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace trainer {

class HuffmanTable {
 public:
  enum class Kind { dc, ac };

  /// One symbol with the value that follows it.
  struct Code {
    std::uint8_t length = 0;       ///< It counts the bits of both, and is 0 if there is no such code.
    std::uint8_t advance = 0;      ///< The value's coefficient lies this far after the one before.
    std::uint16_t value_mask = 0;  ///< The value is in the last bits.
  };

  /// `counts` and `symbols` are a DHT segment's two lists, which must already have been validated.
  HuffmanTable(Kind kind, std::span<const std::uint8_t, 16> counts,
               std::span<const std::uint8_t, 256> symbols);

  /// Returns the code that starts at the top of `bits`.
  Code look_up(std::uint64_t bits) const;

 private:
  static constexpr int short_bits = 10;

  Code code_of(std::uint8_t symbol, int length) const;
  Code search(std::uint64_t bits) const;

  Kind kind_;
  std::span<const std::uint8_t, 16> counts_;
  std::span<const std::uint8_t, 256> symbols_;
  std::array<Code, 1 << short_bits> short_codes_;
  std::uint64_t first_long_code_ = 0;
  std::size_t first_long_symbol_ = 0;
};

/// Reads the blocks of one scan without restart markers, in their order.
class HuffmanReader {
 public:
  /// `data` starts after the scan's header, and may go on past the scan's end.
  explicit HuffmanReader(std::string_view data) : unread_(data) {}

  /// Decodes a block's coefficients into `block`, which holds 64 zeros, or only passes over them if it is
  /// null. `last_dc` carries the channel's prediction. Returns false, and must not be called again, if the
  /// data are damaged or unusual.
  bool read_block(const HuffmanTable& dc, const HuffmanTable& ac, std::int16_t& last_dc, std::int16_t* block);

 private:
  /// The next `count` bits of the scan are at the top of `bits`, and the rest start at buffer_[next].
  struct Window {
    std::uint64_t bits = 0;
    unsigned count = 0;
    std::size_t next = 0;
  };

  template <bool Stores>
  bool decode(const HuffmanTable& dc, const HuffmanTable& ac, std::int16_t& last_dc, std::int16_t* block);
  void refill_buffer();

  /// A block's 64 codes take under 4 bytes each, and the window reads up to 16 bytes ahead.
  static constexpr std::size_t max_block_bytes = 64 * 4 + 16;
  static constexpr std::size_t buffer_bytes = 4096;

  std::string_view unread_;
  /// The first `size_` bytes are the scan's, without the zero that the file has after each 0xff.
  std::array<std::uint8_t, buffer_bytes + max_block_bytes> buffer_{};
  std::size_t size_ = 0;
  Window window_;
};

}  // namespace trainer

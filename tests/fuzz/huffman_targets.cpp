#include <array>

#include "data/images/huffman.hpp"
#include "support/random.hpp"
#include "target.hpp"

namespace trainer {
namespace {

/// Each symbol has one more leading 1 than the one before, up to the 16 bits that JPEG allows. The AC symbols
/// give the longest values and the longest runs of zeros, which take a block the furthest past its end.
constexpr std::array<std::uint8_t, 16> one_code_of_each_length{1, 1, 1, 1, 1, 1, 1, 1,
                                                               1, 1, 1, 1, 1, 1, 1, 1};
constexpr std::array<std::uint8_t, 256> dc_symbols{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr std::array<std::uint8_t, 256> ac_symbols{0x0c, 0x01, 0xf0, 0x00, 0xfc, 0x23, 0x0c, 0x0c,
                                                   0x0c, 0x0c, 0xf1, 0x0c, 0x0c, 0x0c, 0x0f, 0x0c};

/// It is a little longer than the reader's buffer.
std::string random_scan() {
  Random random{1};
  std::string scan(4500, '\0');
  for (char& byte : scan) byte = static_cast<char>(random.below(0xff));
  return scan;
}

/// Returns how many blocks the scan holds before its end or its first fault.
int count_blocks(std::string_view scan) {
  const HuffmanTable dc(HuffmanTable::Kind::dc, one_code_of_each_length, dc_symbols);
  const HuffmanTable ac(HuffmanTable::Kind::ac, one_code_of_each_length, ac_symbols);
  HuffmanReader reader(scan);
  std::array<std::int16_t, 64> block{};
  std::int16_t last_dc = 0;
  int blocks = 0;
  while (reader.read_block(dc, ac, last_dc, blocks % 2 == 0 ? block.data() : nullptr)) {
    require(++blocks <= 8 * std::ssize(scan));
  }
  return blocks;
}

bool parse_scan(std::string_view input) {
  static const int sound_blocks = count_blocks(random_scan());
  return count_blocks(input) >= sound_blocks;
}

}  // namespace

std::vector<FuzzTarget> huffman_targets() { return {{"huffman", {random_scan()}, parse_scan, 500}}; }

}  // namespace trainer

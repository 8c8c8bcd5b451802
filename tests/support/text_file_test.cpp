#include "support/text_file.hpp"

#include <gtest/gtest.h>

namespace trainer {
namespace {

/// Returns the code units as a file with a byte order mark.
std::string utf16_file(std::u16string units, bool big_endian) {
  units.insert(units.begin(), u'\ufeff');
  std::string bytes;
  for (const char16_t unit : units) {
    const auto high = static_cast<char>(unit >> 8), low = static_cast<char>(unit & 0xff);
    bytes += {big_endian ? high : low, big_endian ? low : high};
  }
  return bytes;
}

TEST(PlainText, NormalizesLineEndsAndSpaces) {
  EXPECT_EQ(plain_text("a\r\nb\rc\n\r\n"), "a\nb\nc\n\n");
  EXPECT_EQ(plain_text("\ufeffx\u00a0y"), " x y");
}

TEST(PlainText, KeepsBytesThatAreNotUtf8) { EXPECT_EQ(plain_text("/caf\xe9/\xff"), "/caf\xe9/\xff"); }

TEST(PlainText, DecodesUtf16InBothByteOrders) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(plain_text(utf16_file(u"", big_endian)), "");
    EXPECT_EQ(plain_text(utf16_file(u"é €😀\r\n\ufeffx", big_endian)), "é €😀\n x");
    EXPECT_EQ(plain_text(utf16_file(u"日本語", big_endian)), "日本語");
  }
}

TEST(PlainText, ReadsPastDamageInUtf16) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(plain_text(utf16_file(u"ab", big_endian) + "\n"), "ab");
    EXPECT_EQ(plain_text(utf16_file({u'a', 0xd83d}, big_endian)), "a");
    EXPECT_EQ(plain_text(utf16_file({0xd83d, u'\n', 0xde00, u'b'}, big_endian)), "\ufffd\n\ufffdb");
  }
}

}  // namespace
}  // namespace trainer

#include "support/text_file.hpp"

#include <gtest/gtest.h>

#include "support/error.hpp"
#include "support/text.hpp"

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

std::string plain(std::string_view bytes) { return plain_text(bytes, "the file"); }

TEST(PlainText, NormalizesLineEndsAndSpaces) {
  EXPECT_EQ(plain("a\r\nb\rc\n\r\n"), "a\nb\nc\n\n");
  EXPECT_EQ(plain("\ufeffx\u00a0y"), " x y");
}

TEST(PlainText, KeepsBytesThatAreNotUtf8) { EXPECT_EQ(plain("/caf\xe9/\xff"), "/caf\xe9/\xff"); }

TEST(PlainText, DecodesUtf16InBothByteOrders) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(plain(utf16_file(u"", big_endian)), "");
    EXPECT_EQ(plain(utf16_file(u"é €😀\r\nx", big_endian)), "é €😀\nx");
    EXPECT_EQ(plain(utf16_file(u"日本語", big_endian)), "日本語");
  }
}

TEST(PlainText, RefusesDamagedUtf16) {
  for (const bool big_endian : {false, true}) {
    EXPECT_THROW(plain(utf16_file(u"ab", big_endian) + "\n"), InputError);
    EXPECT_THROW(plain(utf16_file({0xd83d, u'\n', 0xde00, u'b'}, big_endian)), InputError);
  }
}

TEST(Printable, KeepsTextAndReplacesTheRest) {
  EXPECT_EQ(printable("شاهين 🚀"), "شاهين 🚀");
  EXPECT_EQ(printable("\x1b[2J\xff\xc0\xaf\xe2\x80"), "\uFFFD[2J\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(printable("ééé", 2), "éé…");
}

}  // namespace
}  // namespace trainer

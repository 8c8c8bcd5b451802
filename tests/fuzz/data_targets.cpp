#include <cstring>

#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"
#include "data/images/image_header.hpp"
#include "data/storage/annotations.hpp"
#include "data/storage/pack_format.hpp"
#include "support/checksum.hpp"
#include "support/text_file.hpp"
#include "target.hpp"

namespace trainer {
namespace {

using namespace std::string_literals;

/// The seeds have each format's structure but no pixel data.
std::vector<std::string> image_skeletons() {
  return {
      "\xff\xd8\xff\xe1\0\6\xff\xd8\xff\xd9\xff\xc0\0\10\10\0\4\0\5\0\xff\xda\0\2\1\xff\0\xff\xd0\xff\xff\xd9"s,
      "\x89PNG\r\n\x1a\n\0\0\0\15IHDR\0\0\0\5\0\0\0\4\10\2\0\0\0crc.\0\0\0\2IDAT..crc.\0\0\0\0IENDcrc."s,
      "BM............\50\0\0\0\5\0\0\0\xfc\xff\xff\xff"s,
      "BM............\14\0\0\0\5\0\4\0"s,
      "GIF89a\5\0\4\0\x80\0\0rgbrgb!\xfe\2..\0!\xf9\4\1\0\0\1\0,"s,
      "II+\0\10\0\0\0\20\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\1\3\0........\5\0......\1\1\3\0........\4\0......"
      "\x52\1\3\0........\2\0......"s,
      "P5 5 4 65535\n"s,
      "P6\n# comment\n5 4\n255\n"s,
      "II*\0\10\0\0\0\2\0\0\1\3\0\1\0\0\0\5\0\0\0\1\1\4\0\1\0\0\0\4\0\0\0"s,
      "MM\0*\0\0\0\10\0\2\1\0\0\3\0\0\0\1\0\5\0\0\1\1\0\4\0\0\0\1\0\0\0\4"s,
      "RIFF\26\0\0\0WEBPVP8X........\4\0\0\3\0\0"s,
      "RIFF\26\0\0\0WEBPVP8 ..........\5\0\4\0"s,
      "RIFF\21\0\0\0WEBPVP8L.....\4\xc0\0\0"s,
  };
}

bool parse_image(std::string_view input) {
  return accepts<BadImage>([&] {
    const ImageHeader header = inspect_image(input);
    require(header.width > 0 && header.height > 0 && header.width <= max_image_pixels / header.height);
  });
}

bool parse_annotation_lines(std::string_view input) {
  if (!accepts<InputError>([&] { plain_text(input, ""); })) return false;
  return accepts<FormatError>([&] {
    for (const auto& [image, label] : parse_annotations(input, {"0.JPEG", "a b.png", "7.jpg"}))
      require(!image.empty() && !label.empty());
  });
}

/// BMP and PNM are the formats whose pixels we read ourselves.
bool parse_bitmap(std::string_view input) {
  return accepts<BadImage>([&] {
    const ImageHeader header = inspect_image(input);
    if (header.width * header.height > 10'000) return;
    StoredImage image{{static_cast<int>(header.width), static_cast<int>(header.height)}};
    if (header.format == ImageFormat::bmp) decode_bmp(input, image);
    if (header.format == ImageFormat::pnm) decode_pnm(input, header, image);
  });
}

std::vector<std::string> small_bitmaps() {
  const auto bmp = [](char bits, char compression, const std::string& pixels) {
    std::string file = "BM" + std::string(124, '\0');
    for (const auto& [at, value] : {std::pair<int, char>{10, 126},
                                    {14, 40},
                                    {18, 4},
                                    {22, 2},
                                    {28, bits},
                                    {30, compression},
                                    {54, 31},
                                    {59, 3},
                                    {63, 124}})
      file[at] = value;
    return file + pixels;
  };
  return {bmp(24, 0, std::string(24, 'x')),
          bmp(16, 3, std::string(16, 'x')),
          bmp(1, 0, std::string(8, 'x')),
          bmp(8, 1, "\1\2\0\3\1\2\3\0\0\0\0\2\1\0\2\1\0\1"s),
          bmp(4, 2, "\4\x12\0\0\0\3\x12\x30\0\1"s),
          "P1 2 2 0110",
          "P3 1 1 9 1 2 3",
          "P4 9 1 ab",
          "P5 1 1 999 ab",
          "Pf 1 1 -1.0 abcd"};
}

std::string small_pack(PackFormat format) {
  Index index({"cat", "dog"});
  PackEncoder encoder(format);
  std::string pack = encoder.header();
  for (const std::string& name : {"cat/1.jpg"s, "cat/22.jpg"s, "dog/3.png"s}) {
    index.add(name, name[0] == 'c' ? 0 : 1);
    encoder.add(encoder.place(name));
    pack += name;
  }
  return pack + encoder.finish(index, 0);
}

/// Gives a mutant the right checksum, or none would get past it to the index.
std::vector<char> resealed(std::string_view pack) {
  std::vector<char> bytes(pack.begin(), pack.end());
  if (pack.size() < 32) return bytes;
  const std::size_t checksum_at = pack.size() - 8;
  const std::uint64_t table = ByteReader(pack.substr(pack.size() - 32)).number();
  const std::uint64_t sum = table < checksum_at ? checksum(pack.substr(table, checksum_at - table)) : 0;
  std::memcpy(&bytes[checksum_at], &sum, sizeof sum);
  return bytes;
}

bool parse_pack(std::string_view input) {
  const std::vector<char> bytes = resealed(input);
  return accepts<FormatError>([&] {
    const PackReader pack(bytes.size(), [&](std::uint64_t offset, std::size_t size) {
      require(offset <= bytes.size() && size <= bytes.size() - offset);
      return std::string(bytes.data() + offset, size);
    });
    const Index index = pack.read_index();
    require(index.size() == pack.size());
    for (std::size_t i = 0; i < index.size(); ++i) {
      checksum(index.name(i), checksum(index.classes().at(index.label(i))));
      accepts<BadImage>([&] { pack.read_image(i); });
    }
  });
}

}  // namespace

std::vector<FuzzTarget> data_targets() {
  const std::vector<std::string> annotations{"0.JPEG\tn1\t0\t3\t5\t9\n1.JPEG\tn2\t1\t2\t3\t4",
                                             "\xef\xbb\xbf\"a b.png\", \"c\"\r\n# d\r\ne/f.jpg  g\r",
                                             ",label,id\n1,n1 1 2 3 4,0\n2,n2,7\n", "a b.png c\nd 0.JPEG",
                                             "\xff\xfe.\0.\0j\0p\0g\0;\0k\0"s};
  return {{"image", image_skeletons(), parse_image, 30'000},
          {"bitmap", small_bitmaps(), parse_bitmap, 5'000},
          {"annotations", annotations, parse_annotation_lines, 3'000},
          {"pack", {small_pack(PackFormat::in_order), small_pack(PackFormat::any_order)}, parse_pack}};
}

}  // namespace trainer

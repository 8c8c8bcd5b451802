#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <memory>
// libjpeg's headers need <cstdio>, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

namespace trainer {
namespace {

std::string last_message(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  codec->err->format_message(codec, text.data());
  return text.data();
}

/// libjpeg's error handlers must not return. These throw, which unwinds through C on every Linux ABI.
class JpegReader {
 public:
  JpegReader(const ImageHeader& header, Image& image) : header_(header), image_(image) {
    codec_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr codec) {
      throw BadImage(fmt::format("cannot be decoded ({})", last_message(codec)));
    };
    errors_.emit_message = [](j_common_ptr codec, int level) {
      if (level < 0) static_cast<JpegReader*>(codec->client_data)->note_warning(codec);
    };
    codec_.client_data = this;
    jpeg_create_decompress(&codec_);
  }
  ~JpegReader() { jpeg_destroy_decompress(&codec_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  void read(std::string_view file) {
    // A download that stopped may leave zeros, which would decode as if they were the rest of the picture.
    if (header_.lacks_end_marker) file = file.substr(0, file.find_last_not_of('\0') + 2);
    jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&codec_, TRUE);
    const bool is_cmyk = codec_.num_components == 4;
    codec_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&codec_);

    image_.width = static_cast<int>(codec_.output_width);
    image_.height = static_cast<int>(codec_.output_height);
    const std::size_t row_bytes = std::size_t{3} * image_.width;
    image_.pixels.resize(row_bytes * image_.height);
    std::vector<std::uint8_t> cmyk(is_cmyk ? std::size_t{4} * image_.width : 0);
    for (int y = 0; y < image_.height; ++y) {
      std::uint8_t* const rgb = &image_.pixels[y * row_bytes];
      JSAMPROW row = is_cmyk ? cmyk.data() : rgb;
      if (jpeg_read_scanlines(&codec_, &row, 1) != 1) throw BadImage("is cut short");
      cmyk_to_rgb(cmyk, rgb);
    }
  }

 private:
  /// JPEG stores CMYK inverted, so each RGB channel is the stored value scaled by the stored black.
  static void cmyk_to_rgb(std::span<const std::uint8_t> cmyk, std::uint8_t* rgb) {
    for (std::size_t at = 0; at < cmyk.size(); at += 4) {
      for (std::size_t channel = 0; channel < 3; ++channel)
        *rgb++ = (cmyk[at + channel] * cmyk[at + 3] + 127) / 255;
    }
  }

  void note_warning(j_common_ptr codec) {
    const int code = errors_.msg_code;
    if (header_.lacks_end_marker && code == JWRN_JPEG_EOF) return;
    if (header_.lacks_end_marker && (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC))
      throw BadImage("is cut short");
    if (image_.warning.empty()) image_.warning = fmt::format("may be damaged ({})", last_message(codec));
  }

  const ImageHeader& header_;
  Image& image_;
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct codec_{};
};

}  // namespace

void decode_jpeg(std::string_view file, const ImageHeader& header, Image& image) {
  JpegReader(header, image).read(file);
}

std::string encode_jpeg(const Image& image, bool greyscale) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{.err = jpeg_std_error(&errors)};
  errors.error_exit = [](j_common_ptr failed) {
    throw Error("cannot make a JPEG file: " + last_message(failed));
  };
  jpeg_create_compress(&codec);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> destroyer(&codec,
                                                                                  jpeg_destroy_compress);

  // No JPEG of this quality outgrows its pixels and its tables, so libjpeg never replaces the buffer.
  std::string file(2 * image.pixels.size() + 4096, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(file.data());
  unsigned long size = file.size();
  jpeg_mem_dest(&codec, &bytes, &size);
  codec.image_width = image.width;
  codec.image_height = image.height;
  codec.input_components = 3;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  if (greyscale) jpeg_set_colorspace(&codec, JCS_GRAYSCALE);
  jpeg_start_compress(&codec, TRUE);
  for (std::size_t y = 0; y < codec.image_height; ++y) {
    auto* row = const_cast<JSAMPROW>(&image.pixels[3 * y * image.width]);  // libjpeg only reads it.
    jpeg_write_scanlines(&codec, &row, 1);
  }
  jpeg_finish_compress(&codec);
  file.resize(size);
  return file;
}

std::string jpeg_library_version() {
  constexpr int version = LIBJPEG_TURBO_VERSION_NUMBER;
  return fmt::format("{}.{}.{}", version / 1'000'000, version / 1000 % 1000, version % 1000);
}

}  // namespace trainer

#include <fmt/format.h>
#include <png.h>

#include <new>

#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

namespace trainer {
namespace {

/// libpng's error handler must not return. This one throws, which unwinds through C on every Linux ABI.
class PngReader {
 public:
  PngReader(std::string_view file, StoredImage& image)
      : rest_(file),
        image_(image),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, note_warning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  void read(bool is_deep_grey) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, supply);
    // Pillow applies no colour profile or gamma, so those chunks are not even checked.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    if (is_deep_grey) {
      std::vector<std::uint16_t> values(static_cast<std::size_t>(image_.width) * image_.height);
      png_set_swap(png_);
      read_rows(std::as_writable_bytes(std::span(values)));
      return image_.deep_grey.assign(values.begin(), values.end());
    }
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    allocate_pixels(image_, (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
                                png_get_valid(png_, info_, PNG_INFO_tRNS) != 0);
    read_rows(std::as_writable_bytes(std::span(image_.pixels)));
  }

 private:
  void read_rows(std::span<std::byte> rows) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const std::size_t row_bytes = png_get_rowbytes(png_, info_);
    if (row_bytes * image_.height != rows.size()) throw BadImage("cannot be decoded");
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t at = 0; at < rows.size(); at += row_bytes)
        png_read_row(png_, reinterpret_cast<png_bytep>(&rows[at]), nullptr);
    }
  }

  static void fail(png_structp /*png*/, const char* message) {
    if (std::string_view(message).ends_with(" memory")) throw std::bad_alloc();
    throw BadImage(fmt::format("cannot be decoded ({})", message));
  }

  static void note_warning(png_structp png, const char* message) {
    std::string& warning = static_cast<PngReader*>(png_get_error_ptr(png))->image_.warning;
    if (warning.empty()) warning = fmt::format("may be damaged ({})", message);
  }

  static void supply(png_structp png, png_bytep bytes, std::size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (rest.copy(reinterpret_cast<char*>(bytes), size) < size) throw BadImage("is cut short");
    rest.remove_prefix(size);
  }

  std::string_view rest_;
  StoredImage& image_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

void decode_png(std::string_view file, const ImageHeader& header, StoredImage& image) {
  PngReader(file, image).read(header.is_deep_grey);
}

}  // namespace trainer

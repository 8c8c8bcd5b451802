#include <tiffio.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "data/images/decoders.hpp"
#include "data/images/file_fields.hpp"

namespace trainer {
namespace {

/// Lets libtiff read a file in memory, and keeps its errors off the terminal.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    const auto size = [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->bytes_.size(); };
    // Without a map, libtiff refuses some uncompressed tiles. It never writes to one.
    const auto map = [](thandle_t self, void** start, toff_t* length) {
      *start = const_cast<char*>(static_cast<TiffFile*>(self)->bytes_.data());
      *length = static_cast<TiffFile*>(self)->bytes_.size();
      return 1;
    };
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, read, read, seek, [](thandle_t) { return 0; }, size, map, nullptr, options.get()));
    require(tiff_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  void require(bool condition) const {
    if (!condition && lacks_memory_) throw std::bad_alloc();
    if (!condition) throw BadImage("cannot be decoded");
  }
  template <typename Value>
  Value field(std::uint32_t tag) const {
    Value value{};
    require(TIFFGetFieldDefaulted(get(), tag, &value) == 1);
    return value;
  }

 private:
  /// libtiff's errors have words and no codes.
  static int note_error(TIFF* /*tiff*/, void* self, const char* /*function*/, const char* format,
                        va_list /*values*/) {
    for (const char* words : {"Out of memory", "ot enough memory", "No space", "Failed to allocate"})
      static_cast<TiffFile*>(self)->lacks_memory_ |= std::strstr(format, words) != nullptr;
    return 1;
  }
  static tmsize_t read(thandle_t self, void* to, tmsize_t size) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    const std::size_t copied =
        file.bytes_.copy(static_cast<char*>(to), size, std::min(file.at_, file.bytes_.size()));
    file.at_ += copied;
    return static_cast<tmsize_t>(copied);
  }
  static toff_t seek(thandle_t self, toff_t offset, int from) {
    TiffFile& file = *static_cast<TiffFile*>(self);
    return file.at_ = offset + (from == SEEK_CUR ? file.at_ : from == SEEK_END ? file.bytes_.size() : 0);
  }

  std::string_view bytes_;
  std::size_t at_ = 0;
  bool lacks_memory_ = false;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

template <typename Stored>
float load(const std::string& row, std::size_t x) {
  Stored value{};
  slice(row, x * sizeof value, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return static_cast<float>(value);
}

/// libtiff's own conversion takes no floats, and keeps only the high byte of a sensor's 12 bits.
void read_deep_grey(const TiffFile& file, StoredImage& image) {
  const int bits = file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
            format = file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_signed = format == SAMPLEFORMAT_INT, is_real = format == SAMPLEFORMAT_IEEEFP;
  file.require(is_real ? bits == 32 || bits == 64 : bits <= 16 || bits == 32);
  const auto sample = [&](const std::string& row, std::size_t x) -> float {
    if (is_real) return bits == 32 ? load<float>(row, x) : load<double>(row, x);
    if (bits == 32) return is_signed ? load<std::int32_t>(row, x) : load<std::uint32_t>(row, x);
    if (bits == 16) return is_signed ? load<std::int16_t>(row, x) : load<std::uint16_t>(row, x);
    return (big_endian(row, x * bits / 8, 3) << x * bits % 8 >> (24 - bits) & ((1 << bits) - 1))
           << (16 - bits);
  };
  // A file without tiles is read as if each row were one.
  const bool is_tiled = TIFFIsTiled(file.get()) != 0;
  const std::size_t width = image.width, height = image.height;
  const std::size_t across = is_tiled ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const std::size_t down = is_tiled ? file.field<std::uint32_t>(TIFFTAG_TILELENGTH) : 1;
  file.require(across * down > 0 && across * down <= max_image_pixels);
  const std::size_t row_bytes = (across * bits + 7) / 8;
  std::string tile(down * row_bytes + 2, '\0');
  image.deep_grey.resize(width * height);
  image.is_real = is_real;
  for (std::size_t top = 0; top < height; top += down) {
    for (std::size_t left = 0; left < width; left += across) {
      file.require((is_tiled ? TIFFReadTile(file.get(), tile.data(), left, top, 0, 0)
                             : TIFFReadScanline(file.get(), tile.data(), top, 0)) > 0);
      for (std::size_t y = top; y < std::min(top + down, height); ++y) {
        const std::string row = tile.substr((y - top) * row_bytes, row_bytes + 2);
        for (std::size_t x = left; x < std::min(left + across, width); ++x)
          image.deep_grey[y * width + x] = sample(row, x - left);
      }
    }
  }
}

void read_colours(const TiffFile& file, StoredImage& image) {
  // libtiff would multiply the colours by their alpha, unless it is told that they are already.
  std::uint16_t extras = 0, *kinds = nullptr;
  const bool has_extras = TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds) == 1 && extras > 0;
  image.is_premultiplied = has_extras && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  allocate_pixels(image, has_extras && kinds[0] != EXTRASAMPLE_UNSPECIFIED);
  const std::size_t channels = image.has_alpha ? 4 : 3;
  if (has_extras)
    file.require(TIFFSetField(file.get(), TIFFTAG_EXTRASAMPLES, extras,
                              std::vector<std::uint16_t>(extras, EXTRASAMPLE_ASSOCALPHA).data()) == 1);
  std::vector<std::uint32_t> raster(image.pixels.size() / channels);
  const auto as_stored = file.field<std::uint16_t>(TIFFTAG_ORIENTATION);
  file.require(
      TIFFReadRGBAImageOriented(file.get(), image.width, image.height, raster.data(), as_stored, 1) == 1);
  for (std::size_t i = 0; i < image.pixels.size(); ++i)
    image.pixels[i] = raster[i / channels] >> 8 * (i % channels);
}

}  // namespace

void decode_tiff(std::string_view bytes, const ImageHeader& header, StoredImage& image) {
  const TiffFile file(bytes);
  file.require(file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH) == header.width &&
               file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH) == header.height);
  const bool is_deep_grey = header.is_deep_grey && file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1;
  (is_deep_grey ? read_deep_grey : read_colours)(file, image);
}

}  // namespace trainer

// Chooses the decoder of a format other than JPEG, and has those that are a few calls of a library.
#include <fmt/format.h>
#include <gif_lib.h>
#include <png.h>
#include <tiffio.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

namespace trainer {
namespace {

/// Decodes the first frame, in its place on the canvas.
void decode_webp(std::string_view file, StoredImage& image) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> frames(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame{};
  WebPDecoderConfig config{};
  if (!frames || WebPDemuxGetFrame(frames.get(), 1, &frame) == 0 || WebPInitDecoderConfig(&config) == 0 ||
      frame.x_offset + frame.width > image.width || frame.y_offset + frame.height > image.height)
    throw BadImage("cannot be decoded");
  allocate_pixels(image, /*has_alpha=*/true);
  const auto pixels =
      std::span(image.pixels).subspan(4 * (std::size_t{1} * frame.y_offset * image.width + frame.x_offset));
  config.output = {.colorspace = MODE_RGBA,
                   .is_external_memory = 1,
                   .u = {.RGBA = {pixels.data(), 4 * image.width, pixels.size()}}};
  const VP8StatusCode status = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) throw BadImage("cannot be decoded");
}

/// Decodes the first frame. giflib's one call for that would decode all.
void decode_gif(std::string_view file, StoredImage& image) {
  const InputFunc supply = [](GifFileType* gif, GifByteType* bytes, int size) {
    std::string_view& rest = *static_cast<std::string_view*>(gif->UserData);
    const std::size_t copied = rest.copy(reinterpret_cast<char*>(bytes), size);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  };
  int error = 0;
  const std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif(
      DGifOpen(&file, supply, &error), [](GifFileType* open) { DGifCloseFile(open, nullptr); });
  const auto require = [&](bool condition) {
    if (!condition && (gif ? gif->Error : error) == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    if (!condition) throw BadImage("cannot be decoded");
  };
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  for (GifRecordType kind{};
       require(gif && DGifGetRecordType(gif.get(), &kind)), kind != IMAGE_DESC_RECORD_TYPE;) {
    int code = 0;
    GifByteType* block = nullptr;
    require(kind == EXTENSION_RECORD_TYPE && DGifGetExtension(gif.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE)
      require(block != nullptr && DGifExtensionToGCB(block[0], block + 1, &control));
    while (block != nullptr) require(DGifGetExtensionNext(gif.get(), &block));
  }
  require(DGifGetImageDesc(gif.get()));
  const GifImageDesc& frame = gif->Image;
  require(frame.Width > 0 && frame.Left + frame.Width <= image.width &&
          frame.Top + frame.Height <= image.height);
  allocate_pixels(image, /*has_alpha=*/true);
  std::vector<GifPixelType> indices(image.pixels.size() / 4, std::max(control.TransparentColor, 0));
  using Passes = std::vector<std::pair<int, int>>;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step)
      require(DGifGetLine(gif.get(), &indices[(frame.Top + y) * image.width + frame.Left], frame.Width));
  }
  const ColorMapObject* const palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  for (auto pixel = image.pixels.begin(); const GifPixelType index : indices) {
    const auto [red, green, blue] = palette != nullptr && index < palette->ColorCount
                                        ? palette->Colors[index]
                                        : GifColorType{index, index, index};
    pixel = std::ranges::copy(std::array{red, green, blue}, pixel).out;
    *pixel++ = index == control.TransparentColor ? 0 : 255;
  }
}

}  // namespace

void decode_other_format(std::string_view file, const ImageHeader& header, StoredImage& image) {
  image.width = static_cast<int>(header.width);
  image.height = static_cast<int>(header.height);
  if (header.format == ImageFormat::png) decode_png(file, header, image);
  if (header.format == ImageFormat::bmp) decode_bmp(file, image);
  if (header.format == ImageFormat::gif) decode_gif(file, image);
  if (header.format == ImageFormat::pnm) decode_pnm(file, header, image);
  if (header.format == ImageFormat::tiff) decode_tiff(file, header, image);
  if (header.format == ImageFormat::webp) decode_webp(file, image);
}

void add_other_libraries(std::map<std::string, std::string>& versions) {
  const int webp = WebPGetDecoderVersion();
  versions.insert({{"giflib", fmt::format("{}.{}.{}", GIFLIB_MAJOR, GIFLIB_MINOR, GIFLIB_RELEASE)},
                   {"libpng", png_get_libpng_ver(nullptr)},
                   {"libtiff", fmt::format("{}.{}.{}", TIFFLIB_MAJOR_VERSION, TIFFLIB_MINOR_VERSION,
                                           TIFFLIB_MICRO_VERSION)},
                   {"libwebp", fmt::format("{}.{}.{}", webp >> 16, webp >> 8 & 255, webp & 255)}});
}

}  // namespace trainer

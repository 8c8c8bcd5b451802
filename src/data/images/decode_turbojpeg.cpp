// A build without OpenCV uses this decoder, which reads only JPEG files.
#include <fmt/format.h>
#include <jconfig.h>
#include <turbojpeg.h>

#include <memory>
#include <new>

#include "data/images/bad_image.hpp"
#include "data/images/decode.hpp"
#include "data/images/image_header.hpp"

namespace trainer {
namespace {

constexpr int library_version = LIBJPEG_TURBO_VERSION_NUMBER;
static_assert(library_version >= 3'000'000, "a build without OpenCV needs libjpeg-turbo 3 or newer");

using Codec = std::unique_ptr<void, decltype(&tj3Destroy)>;

Codec make_codec(TJINIT purpose) {
  Codec codec(tj3Init(purpose), tj3Destroy);
  if (!codec) throw std::bad_alloc();
  return codec;
}

/// A warning, such as for stray bytes between markers, still leaves a whole picture.
void require_decoded(int status, const Codec& codec) {
  if (status != 0 && tj3GetErrorCode(codec.get()) == TJERR_FATAL) throw BadImage("cannot be decoded");
}

/// JPEG stores CMYK inverted, so each RGB channel is the stored value scaled by the stored black.
void cmyk_to_rgb(std::vector<std::uint8_t>& pixels) {
  const std::size_t count = pixels.size() / 4;
  for (std::size_t pixel = 0; pixel < count; ++pixel) {
    const unsigned black = pixels[4 * pixel + 3];
    for (std::size_t channel = 0; channel < 3; ++channel) {
      pixels[3 * pixel + channel] = (pixels[4 * pixel + channel] * black + 127) / 255;
    }
  }
  pixels.resize(3 * count);
}

}  // namespace

void decode_image(std::string_view file, Image& image) {
  inspect_image(file);
  if (!file.starts_with("\xff\xd8"))
    throw BadImage("is not a JPEG, and a build without OpenCV reads no other");
  const auto* const bytes = reinterpret_cast<const unsigned char*>(file.data());
  const Codec codec = make_codec(TJINIT_DECOMPRESS);
  require_decoded(tj3DecompressHeader(codec.get(), bytes, file.size()), codec);
  image.width = tj3Get(codec.get(), TJPARAM_JPEGWIDTH);
  image.height = tj3Get(codec.get(), TJPARAM_JPEGHEIGHT);
  if (image.width < 1 || image.height < 1) throw BadImage("cannot be decoded");

  const int colours = tj3Get(codec.get(), TJPARAM_COLORSPACE);
  const TJPF format = colours == TJCS_CMYK || colours == TJCS_YCCK ? TJPF_CMYK : TJPF_RGB;
  image.pixels.resize(static_cast<std::size_t>(tjPixelSize[format]) * image.width * image.height);
  require_decoded(tj3Decompress8(codec.get(), bytes, file.size(), image.pixels.data(), 0, format), codec);
  if (format == TJPF_CMYK) cmyk_to_rgb(image.pixels);
}

std::string encode_jpeg(const Image& image, bool greyscale) {
  const Codec codec = make_codec(TJINIT_COMPRESS);
  const TJSAMP sampling = greyscale ? TJSAMP_GRAY : TJSAMP_420;
  std::string file(tj3JPEGBufSize(image.width, image.height, sampling), '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(file.data());
  std::size_t size = file.size();
  if (tj3Set(codec.get(), TJPARAM_QUALITY, 75) != 0 || tj3Set(codec.get(), TJPARAM_SUBSAMP, sampling) != 0 ||
      tj3Set(codec.get(), TJPARAM_NOREALLOC, 1) != 0 ||
      tj3Compress8(codec.get(), image.pixels.data(), image.width, 0, image.height, TJPF_RGB, &bytes, &size) !=
          0) {
    throw Error(fmt::format("cannot make a JPEG file: {}", tj3GetErrorStr(codec.get())));
  }
  file.resize(size);
  return file;
}

std::pair<std::string, std::string> decoder_library() {
  return {"libjpeg-turbo", fmt::format("{}.{}.{}", library_version / 1'000'000, library_version / 1000 % 1000,
                                       library_version % 1000)};
}

}  // namespace trainer

#include "data/images/decode.hpp"

#include <omp.h>

#include <new>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/images/bad_image.hpp"
#include "data/images/image_header.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

/// Runs before main(), and after OpenCV's own start-up.
[[gnu::constructor]] void configure_opencv() {
  cv::setNumThreads(0);
  // An OpenCV built with OpenMP enables dynamic teams as it loads, which would make every thread count depend
  // on the load average.
  omp_set_dynamic(0);
  // OpenCV's messages do not name the file, so they would not help the user.
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
}

cv::Mat decode_bgr(std::string_view file) {
  try {
    const cv::_InputArray bytes(reinterpret_cast<const std::uint8_t*>(file.data()),
                                static_cast<int>(file.size()));
    return cv::imdecode(bytes, cv::IMREAD_COLOR | cv::IMREAD_IGNORE_ORIENTATION);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
    return {};
  }
}

}  // namespace

void decode_image(std::string_view file, Image& image) {
  inspect_image(file);
  const cv::Mat bgr = decode_bgr(file);
  if (bgr.empty() || bgr.type() != CV_8UC3) throw BadImage("cannot be decoded");
  image.width = bgr.cols;
  image.height = bgr.rows;
  image.pixels.resize(3 * bgr.total());
  cv::cvtColor(bgr, cv::Mat(bgr.size(), CV_8UC3, image.pixels.data()), cv::COLOR_BGR2RGB);
}

std::string encode_jpeg(const Image& image, bool greyscale) {
  cv::Mat converted;
  cv::cvtColor(cv::Mat(image.pixels).reshape(3, image.height), converted,
               greyscale ? cv::COLOR_RGB2GRAY : cv::COLOR_RGB2BGR);
  std::vector<std::uint8_t> file;
  if (!cv::imencode(".jpg", converted, file, {cv::IMWRITE_JPEG_QUALITY, 75})) {
    throw Error("OpenCV cannot write JPEG files; build it with libjpeg");
  }
  return {file.begin(), file.end()};
}

std::pair<std::string, std::string> decoder_library() { return {"opencv", cv::getVersionString()}; }

}  // namespace trainer

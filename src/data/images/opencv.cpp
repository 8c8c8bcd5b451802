#include <omp.h>

#include <new>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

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

cv::Mat decode_matrix(std::string_view file, int flags) {
  try {
    const cv::_InputArray bytes(reinterpret_cast<const std::uint8_t*>(file.data()),
                                static_cast<int>(file.size()));
    return cv::imdecode(bytes, flags | cv::IMREAD_IGNORE_ORIENTATION);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
    return {};
  }
}

}  // namespace

void decode_with_opencv(std::string_view file, const ImageHeader& header, Image& image) {
  std::string patched;
  if (header.keep_colours) {
    patched = file;
    patched[header.keep_colours->offset] = header.keep_colours->value;
    file = patched;
  }
  cv::Mat matrix = decode_matrix(file, header.is_deep_grey ? cv::IMREAD_ANYDEPTH : cv::IMREAD_COLOR);
  if (matrix.empty() || (header.is_deep_grey ? matrix.channels() != 1 : matrix.type() != CV_8UC3))
    throw BadImage("cannot be decoded");
  image.width = matrix.cols;
  image.height = matrix.rows;
  if (!header.is_deep_grey) {
    image.pixels.resize(3 * matrix.total());
    cv::cvtColor(matrix, cv::Mat(matrix.size(), CV_8UC3, image.pixels.data()), cv::COLOR_BGR2RGB);
  } else if (matrix.depth() == CV_16U) {
    convert_deep_grey({matrix.ptr<std::uint16_t>(), matrix.total()}, image);
  } else {
    matrix.convertTo(matrix, CV_32F);
    convert_deep_grey({matrix.ptr<float>(), matrix.total()}, image);
  }
}

void add_other_libraries(std::map<std::string, std::string>& versions) {
  versions["opencv"] = cv::getVersionString();
}

}  // namespace trainer

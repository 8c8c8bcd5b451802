// A build without OpenCV reads only JPEG files.
#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

namespace trainer {

void decode_with_opencv(std::string_view /*file*/, const ImageHeader& /*header*/, Image& /*image*/) {
  throw BadImage("is not a JPEG, and a build without OpenCV reads no other");
}

void decode_png(std::string_view file, const ImageHeader& header, Image& image) {
  decode_with_opencv(file, header, image);
}

void add_other_libraries(std::map<std::string, std::string>& /*versions*/) {}

}  // namespace trainer

// A build without the other codecs reads only JPEG files.
#include "data/images/bad_image.hpp"
#include "data/images/decoders.hpp"

namespace trainer {

void decode_other_format(std::string_view /*file*/, const ImageHeader& /*header*/, StoredImage& /*image*/) {
  throw BadImage("is not a JPEG, and a build without TRAINER_CODECS reads no other");
}

void add_other_libraries(std::map<std::string, std::string>& /*versions*/) {}

}  // namespace trainer

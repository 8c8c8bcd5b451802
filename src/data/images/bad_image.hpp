#pragma once

#include <string>

#include "support/error.hpp"

namespace trainer {

/// One image cannot be used. The message is a predicate, such as "is cut short", and the caller puts the
/// image's name before it.
class BadImage : public InputError {
 public:
  using InputError::InputError;
};

/// A lack of memory is no fault of the image, so it ends the run even if bad images are skipped.
inline Error out_of_memory_for(const std::string& image) {
  return Error("out of memory while decoding " + image +
               "; give the job more memory, or scale the images down");
}

}  // namespace trainer

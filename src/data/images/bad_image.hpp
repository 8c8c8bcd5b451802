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

/// Ends a run in which bad images are not skipped. `problem` names the image and what is wrong with it.
[[noreturn]] inline void refuse_bad_image(const std::string& problem) {
  throw InputError(problem + "; replace or remove it, or pass --skip-bad-images");
}

/// A lack of memory is no fault of the image, so it ends the run even if bad images are skipped.
inline Error out_of_memory_for(const std::string& image) {
  return Error("out of memory while decoding " + image +
               "; give the job more memory, or scale the images down");
}

}  // namespace trainer

#pragma once

#include "support/error.hpp"

namespace trainer {

/// One image cannot be used. The message is a predicate, such as "is cut short", and the caller puts the
/// image's name before it.
class BadImage : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace trainer

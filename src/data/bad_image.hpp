#pragma once

#include "support/error.hpp"

namespace trainer {

/// One image cannot be used. The message follows its name: "is cut short".
class BadImage : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace trainer

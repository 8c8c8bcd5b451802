#pragma once

#include <stdexcept>

namespace trainer {

/// One image cannot be used. The message follows its name: "is cut short".
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace trainer

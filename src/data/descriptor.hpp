#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace trainer {

/// Closes what it opened. After a failure get() is negative, and errno says why.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : value_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (value_ >= 0) close(value_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return value_; }

 private:
  int value_;
};

}  // namespace trainer

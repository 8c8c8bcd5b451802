#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace trainer {

/// Owns an open file descriptor. If opening failed, get() is negative and errno holds the cause.
class FileDescriptor {
 public:
  FileDescriptor(const std::filesystem::path& path, int flags)
      : value_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~FileDescriptor() {
    if (value_ >= 0) close(value_);
  }
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;

  int get() const { return value_; }

 private:
  int value_;
};

}  // namespace trainer

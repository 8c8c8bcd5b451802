#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace trainer {

/// Takes a table line by line, so that it is never whole in memory.
using LineSink = std::function<void(std::string_view)>;

/// Writes a table to a file, atomically, or to standard output if the path is "-".
class TableOutput {
 public:
  /// With "-", all else that the process prints from now on goes to standard error.
  explicit TableOutput(std::string path);

  /// Calls `write_lines` once. Throws Error if not all could be written.
  void write(const std::function<void(const LineSink&)>& write_lines);

 private:
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> standard_output_{nullptr, std::fclose};
};

}  // namespace trainer

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/clock.hpp"

namespace trainer {

/// Progress of one long task on standard output: a bar on a terminal, which is wiped when the task ends,
/// and in a job's log a plain line every half minute.
class Progress {
 public:
  /// `done` is where a resumed task starts.
  Progress(std::string title, std::size_t total, std::size_t done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// True when show() would print, so that callers format nothing in between.
  bool due() const { return since_shown_.seconds() >= interval_; }
  void show(std::size_t done, std::string_view details = {});

 private:
  std::string title_;
  std::size_t total_;
  std::size_t first_;
  bool terminal_;
  double interval_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

/// 75 becomes "1:15", and 3675 "1:01:15".
std::string format_duration(double seconds);

/// Prints a line and flushes it, since a job's log is read while the job runs.
void print_line(std::string_view line);
void print_warning(std::string_view message);
void print_error(std::string_view message);

}  // namespace trainer

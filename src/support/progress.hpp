#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "support/clock.hpp"

namespace trainer {

/// Shows the progress of one long task on standard output. A terminal gets a bar that is erased when the task
/// ends, and a job's log gets a plain line every half minute.
class Progress {
 public:
  /// `done` is where a resumed task starts.
  Progress(std::string title, std::size_t total, std::size_t done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Returns whether show() would print now, so that callers can skip formatting the details.
  bool due() const { return since_shown_.seconds() >= interval_; }
  /// `details` stand before the time that is left, and `ending` after it.
  void show(std::size_t done, std::string_view details = {}, std::string_view ending = {});

 private:
  std::string title_;
  std::size_t total_;
  std::size_t first_;
  bool terminal_;
  double interval_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

/// Formats 75 seconds as "1:15", and 3675 as "1:01:15".
std::string format_duration(double seconds);

/// Prints a line and flushes it, since a job's log is read while the job runs.
void print_line(std::string_view line);
void print_warning(std::string_view message);
void print_error(std::string_view message);

/// Prints the first few warnings of a kind that every image of a data set could cause, and each only once.
class FirstWarnings {
 public:
  void print(const std::string& message);

 private:
  std::set<std::string> printed_;
};

}  // namespace trainer

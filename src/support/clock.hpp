#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace trainer {

/// Measures seconds of monotonic time since construction or the last lap().
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  double lap() {
    const Clock::time_point before = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Returns the seconds in any form of sbatch --time (M, M:S, H:M:S, D-H, D-H:M, D-H:M:S) or in a number with
/// a unit (90s, 5m, 1.5h). The result is empty for any other text.
std::optional<double> parse_time(std::string_view text);

}  // namespace trainer

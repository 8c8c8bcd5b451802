#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <vector>

namespace trainer {

enum class Phase { data_wait, forward, backward, communication, optimizer, other };
inline constexpr std::size_t phase_count = 6;
using PhaseSeconds = std::array<double, phase_count>;

/// Measures a device's time, which may run behind the host's.
class Profiler {
 public:
  virtual ~Profiler() = default;

  /// The device's time from here on counts towards `phase`.
  virtual void enter(Phase phase) = 0;
  /// Returns the time in each phase since the last call. It waits for all queued work.
  virtual PhaseSeconds take_phase_seconds() = 0;

  /// Notes, for a timeline, when the device finishes the work issued so far.
  virtual void mark() = 0;
  /// Returns the times of the marks since the last call, in order. It waits for all queued work.
  virtual std::vector<std::chrono::steady_clock::time_point> take_marks() = 0;
};

}  // namespace trainer

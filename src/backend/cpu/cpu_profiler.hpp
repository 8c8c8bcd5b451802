#pragma once

#include <chrono>
#include <utility>
#include <vector>

#include "backend/profiler.hpp"
#include "support/clock.hpp"

namespace trainer::cpu {

/// A CPU operation has finished when its call returns, so the host's clock is also the device's.
class CpuProfiler final : public Profiler {
 public:
  void enter(Phase phase) override {
    phase_seconds_[static_cast<int>(std::exchange(phase_, phase))] += stopwatch_.lap();
  }
  PhaseSeconds take_phase_seconds() override {
    enter(phase_);
    return std::exchange(phase_seconds_, {});
  }

  void mark() override { marks_.push_back(std::chrono::steady_clock::now()); }
  std::vector<std::chrono::steady_clock::time_point> take_marks() override {
    return std::exchange(marks_, {});
  }

 private:
  Phase phase_ = Phase::other;
  Stopwatch stopwatch_;
  PhaseSeconds phase_seconds_{};
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

}  // namespace trainer::cpu

// These classes measure the GPU's time, with CUDA events for the run record and the timeline, and with NVTX
// ranges for Nsight Systems.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/runtime.hpp"
#include "backend/profiler.hpp"

namespace trainer::cuda {

/// Names the host's calls for as long as it lives. Ranges may overlap.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();

 private:
  std::uint64_t id_;
};

/// A phase lasts from its event in the stream to the next, so waiting for data or for other ranks counts only
/// while it leaves the GPU idle.
class PhaseTimer {
 public:
  explicit PhaseTimer(const Stream& stream);

  Phase phase() const { return marks_.back().phase; }
  void enter(Phase phase);
  PhaseSeconds take_seconds();

 private:
  struct Mark {
    Event event;
    Phase phase;
  };

  void mark(Phase phase);
  /// Counts the oldest phases, waiting for them if it must, until `kept` marks are left.
  void count_finished_phases(std::size_t kept);

  const Stream& stream_;
  std::deque<Mark> marks_;
  std::vector<Event> spare_events_;
  PhaseSeconds seconds_{};
  std::optional<NvtxRange> range_;
};

/// Records when a stream reaches given points, on the host's clock. It reuses its events.
class StreamTimestamps {
 public:
  explicit StreamTimestamps(const Stream& stream) : stream_(stream) {}

  void mark();
  /// Waits for the stream. Every time is late by as long as the host takes to wake from that wait.
  std::vector<std::chrono::steady_clock::time_point> take_marks();

 private:
  const Stream& stream_;
  std::vector<Event> events_;
  std::size_t used_ = 0;
};

/// A kernel lasts from its event in the stream to the next, so time that the GPU idles counts towards the
/// kernel before it. Events need no profiler, which many machines refuse to run.
class KernelTimer {
 public:
  using Report = std::function<void(const std::string& kernel, double seconds)>;

  /// If `report` is empty, nothing is timed.
  KernelTimer(const Stream& stream, Report report) : timestamps_(stream), report_(std::move(report)) {}

  /// Call this just before the kernel's launch. `kernel` must be a string literal.
  void begin(const char* kernel);
  /// Waits for the stream, and reports the kernels since the last call.
  void report();

 private:
  StreamTimestamps timestamps_;
  Report report_;
  std::vector<const char*> kernels_;
};

}  // namespace trainer::cuda

// Where the GPU's time goes: by CUDA events for the run record and the timeline, and by NVTX ranges for
// Nsight Systems.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/runtime.hpp"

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
  void settle(std::size_t kept);

  const Stream& stream_;
  std::deque<Mark> marks_;
  std::vector<Event> spare_events_;
  PhaseSeconds seconds_{};
  std::optional<NvtxRange> range_;
};

/// When a stream reached given points, on the host's clock. Its events are kept for the next round.
class Timeline {
 public:
  explicit Timeline(const Stream& stream) : stream_(stream) {}

  void mark();
  /// Waits for the stream. All are late by the time that the host takes to wake from that.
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

  /// With an empty `report` it does nothing.
  KernelTimer(const Stream& stream, Report report) : timeline_(stream), report_(std::move(report)) {}

  /// Comes just before the kernel's launch. `kernel` is a literal.
  void begin(const char* kernel);
  /// Waits for the stream, and reports the kernels since the last call.
  void report();

 private:
  Timeline timeline_;
  Report report_;
  std::vector<const char*> kernels_;
};

}  // namespace trainer::cuda

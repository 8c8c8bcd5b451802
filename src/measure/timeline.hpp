#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <vector>

#include "backend/profiler.hpp"
#include "comm/communicator.hpp"

namespace trainer {

/// Records one trace of all ranks' first steps, in the Trace Event Format that Perfetto and chrome://tracing
/// read. Times are the device's own, so a GPU's layers appear when they ran, not when they were launched.
class Timeline {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Collective. `fabric` is null on one rank.
  Timeline(std::filesystem::path path, const Network& network, Profiler& profiler, comm::Fabric* fabric,
           Communicator& ranks);

  void begin_step();
  /// The time from here on belongs to `phase`. `bucket` is the one that the phase waits for or applies, if
  /// any.
  void enter(Phase phase, int bucket);
  void end_layer(int layer);
  /// Collective. Writes the file once it has all the steps that it takes.
  void end_step();
  /// Notes that a batch whose loading began at `begin` is ready. Any thread may call this.
  void note_loading(Time begin);

  /// Collective. Writes the file unless that has been done. A failure is only a warning.
  void finish();

 private:
  /// Says what one of the profiler's marks stands for.
  struct Mark {
    enum class Kind { step, phase, layer } kind;
    Phase phase = Phase::other;
    int index = -1;  ///< The number of the step, the bucket or the layer.
  };

  void mark(Mark mark);
  std::string own_events();

  std::filesystem::path path_;
  const Network& network_;
  Profiler& profiler_;
  comm::Fabric* fabric_;
  Communicator& ranks_;
  std::size_t max_events_;
  Time origin_;
  int steps_ = 0;
  bool written_ = false;
  std::vector<Mark> marks_;

  std::mutex mutex_;  ///< It guards the next two members against the loader's threads.
  bool recording_ = false;
  std::vector<std::pair<Time, Time>> loads_;
};

}  // namespace trainer

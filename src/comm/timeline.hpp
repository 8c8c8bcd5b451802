#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "comm/communicator.hpp"

namespace trainer::comm {

/// One trace of all ranks' first steps, in the Trace Event Format that Perfetto and chrome://tracing read.
/// Times are the device's own, so a GPU's layers appear when they ran, not when they were launched.
class Timeline {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Collective. Throws SharedError if `path` cannot be written. `fabric` is null on one rank.
  Timeline(std::filesystem::path path, const Network& network, Backend& backend, Fabric* fabric,
           Communicator& ranks);

  void begin_step();
  /// From here on. `bucket` is the one that the phase waits for or applies, if any.
  void enter(Phase phase, int bucket);
  void end_layer(int layer);
  /// Collective. Writes the file once it has all the steps that it takes.
  void end_step();
  /// For any thread: a batch that the loader began then is ready now.
  void note_loading(Time begin);

  /// Collective. Writes the file unless that has been done. A failure is only a warning.
  void finish();

 private:
  /// One for each of the back end's marks.
  struct Mark {
    enum class Kind { step, phase, layer } kind;
    Phase phase = Phase::other;
    int index = -1;  ///< Of the step, the bucket or the layer
  };

  void mark(Mark mark);
  std::string own_events();

  std::filesystem::path path_;
  const Network& network_;
  Backend& backend_;
  Fabric* fabric_;
  Communicator& ranks_;
  std::size_t most_events_;
  Time origin_;
  int steps_ = 0;
  bool written_ = false;
  std::vector<Mark> marks_;

  std::mutex mutex_;  ///< For the loader's threads
  bool recording_ = false;
  std::vector<std::pair<Time, Time>> loads_;
};

}  // namespace trainer::comm

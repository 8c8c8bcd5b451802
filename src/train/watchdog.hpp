#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "comm/communicator.hpp"
#include "launch/world.hpp"

namespace trainer {

/// What a rank is busy with.
struct Activity {
  enum class Kind {
    own_work,
    /// May wait for other ranks without the communicator's knowing, as on a GPU.
    shared_work,
    /// Work of any length, which the other ranks sit out in unbounded_wait.
    unbounded_work,
    /// Is no stall for as long as the other ranks are alive.
    unbounded_wait,
  };

  const char* name = "start-up";  ///< A literal
  Kind kind = Kind::own_work;
};

/// Keeps a stalled job from idling away its allocation. After a minute without a beat it warns, and at the
/// timeout it ends every rank. The rank that is to blame says so, or if it cannot, its neighbour does.
class Watchdog {
 public:
  /// Collective. A timeout of 0 never ends the job.
  Watchdog(Communicator& ranks, const World& world, double timeout_seconds);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  /// A sign of progress.
  void beat() { beaten_ = true; }
  void begin(Activity activity);

 private:
  void watch();
  /// What to say, if it is this rank's turn after `overdue` seconds past a limit.
  std::optional<std::string> diagnose(std::optional<int> silent_rank, double stalled, double overdue,
                                      bool last_resort) const;

  Communicator& ranks_;
  double timeout_;
  std::string host_;
  std::string previous_host_;

  std::atomic<bool> beaten_{false};
  std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  Activity activity_;
  std::thread thread_;
};

}  // namespace trainer

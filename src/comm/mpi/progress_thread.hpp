#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "comm/fabric.hpp"
#include "comm/mpi/heartbeat.hpp"
#include "launch/world.hpp"

namespace trainer {

/// The only thread that calls MPI. Non-blocking operations advance only inside MPI calls, and blocking ones
/// spin, so this thread alternates between polling and sleeping to leave the cores to computation.
///
/// It serves several lanes concurrently. Within a lane, operations run one at a time in the order of posting.
/// Ranks interleave their lanes differently, so each lane needs its own MPI communicators.
class ProgressThread {
 public:
  /// A Fabric has the first lanes. The last is for the small operations that must not queue behind buckets.
  static constexpr int host_lane = comm::Fabric::lanes;

  /// An operation does local work or starts up to two requests, and returns an MPI status. It is kept alive
  /// until its requests complete.
  using Operation = std::function<int(MPI_Request*)>;
  struct Ticket {
    int lane = host_lane;
    std::uint64_t number = 0;
  };

  explicit ProgressThread(const World& world);
  ~ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  Ticket post(int lane, std::vector<Operation> operations);
  bool is_done(Ticket ticket) const { return lanes_[ticket.lane].completed >= ticket.number; }
  /// Rethrows any operation's failure.
  void wait(Ticket ticket);
  void run(Operation operation) { wait(post(host_lane, {std::move(operation)})); }

  bool is_awaited() const { return awaited_; }
  std::optional<int> silent_neighbor(double patience_seconds);

 private:
  struct Lane {
    std::deque<Operation> queue;  ///< The front stays queued until it completes.
    std::uint64_t posted = 0;
    std::atomic<std::uint64_t> completed{0};
    // Only the progress thread uses these.
    bool is_in_flight = false;
    std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  };

  void serve();
  bool has_work() const;
  /// Returns whether an operation began or ended.
  bool advance(Lane& lane);

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable done_;
  std::array<Lane, host_lane + 1> lanes_;
  Ticket wanted_;
  std::exception_ptr failure_;
  std::atomic<bool> awaited_{false};
  bool closing_ = false;
  Heartbeat heartbeat_;
  std::thread thread_;
};

}  // namespace trainer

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
#include "comm/mpi/roll_call.hpp"
#include "launch/world.hpp"

namespace trainer {

/// The one thread that calls MPI. A non-blocking operation moves only inside MPI calls, and a blocking one
/// spins, so this thread polls and sleeps in between: it takes from compute only what moving bytes costs.
///
/// It works on a few lanes side by side. Within a lane, operations run one after another in the order of
/// posting. Ranks interleave their lanes differently, so each lane needs MPI communicators of its own.
class ProgressThread {
 public:
  /// A Fabric has the first lanes. The last is for the small operations that must not queue behind buckets.
  static constexpr int host_lane = comm::Fabric::lanes;

  /// Does some work, or begins up to two requests, and returns MPI's status. It lives until they end.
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
    std::deque<Operation> queue;  ///< The first stays until it has completed
    std::uint64_t posted = 0;
    std::atomic<std::uint64_t> completed{0};
    // The thread's own.
    bool is_under_way = false;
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
  RollCall roll_call_;
  std::thread thread_;
};

}  // namespace trainer

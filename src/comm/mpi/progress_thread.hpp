#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "comm/mpi/roll_call.hpp"
#include "launch/world.hpp"

namespace trainer {

/// The one thread that calls MPI. A non-blocking operation moves only inside MPI calls, and a blocking one
/// spins, so this thread polls and sleeps in between: it takes from compute only what moving bytes costs.
class ProgressThread {
 public:
  /// Begins a non-blocking operation and returns MPI's status.
  using Operation = std::function<int(MPI_Request*)>;
  using Ticket = std::uint64_t;

  explicit ProgressThread(const World& world);
  ~ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  /// Operations run one after another, in the order of posting.
  Ticket post(Operation operation);
  /// Rethrows any operation's failure.
  void wait(Ticket ticket);
  void run(Operation operation) { wait(post(std::move(operation))); }

  bool is_awaited() const { return awaited_; }
  std::optional<int> silent_neighbor(double patience_seconds);

 private:
  void serve();
  void complete(const Operation& operation);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Operation, 256> queue_;  // a ring, indexed by ticket
  Ticket posted_ = 0;
  Ticket completed_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> awaited_{false};
  std::atomic<bool> closing_{false};
  RollCall roll_call_;
  std::thread thread_;
};

}  // namespace trainer

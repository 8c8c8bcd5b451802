#include "comm/mpi/progress_thread.hpp"

#include <chrono>

#include "launch/mpi_check.hpp"
#include "support/clock.hpp"

namespace trainer {
namespace {

using namespace std::chrono_literals;

/// A poll that takes longer than this has moved data, so more is likely to be ready.
constexpr double busy_poll_seconds = 15e-6;
/// How long to keep polling after the last sign of progress, when there is nothing else for the core to do.
constexpr double eager_seconds = 2e-3;

}  // namespace

ProgressThread::ProgressThread(const World& world)
    : roll_call_(world.identity().rank, world.identity().size), thread_([this, &world] {
        world.cpus().adopt();
        try {
          serve();
        } catch (...) {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
          changed_.notify_all();
        }
      }) {}

ProgressThread::~ProgressThread() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

ProgressThread::Ticket ProgressThread::post(Operation operation) {
  if (posted_ >= queue_.size()) wait(posted_ + 1 - queue_.size());
  const std::scoped_lock lock(mutex_);
  queue_[posted_ % queue_.size()] = std::move(operation);
  changed_.notify_all();
  return ++posted_;
}

void ProgressThread::wait(Ticket ticket) {
  std::unique_lock lock(mutex_);
  awaited_ = true;
  changed_.wait(lock, [&] { return completed_ >= ticket || failure_; });
  awaited_ = false;
  if (failure_) std::rethrow_exception(failure_);
}

std::optional<int> ProgressThread::silent_neighbor(double patience_seconds) {
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
  return roll_call_.ask(patience_seconds);
}

void ProgressThread::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || completed_ < posted_ || roll_call_.is_due(); });
    if (closing_) return;
    const bool has_operation = completed_ < posted_;
    lock.unlock();
    roll_call_.serve();
    if (has_operation) complete(queue_[completed_ % queue_.size()]);
    lock.lock();
    if (has_operation) ++completed_;
    changed_.notify_all();
  }
}

void ProgressThread::complete(const Operation& operation) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(operation(&request));
  Stopwatch idle;
  while (!closing_) {
    const Stopwatch poll;
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
    roll_call_.serve();
    if (poll.seconds() > busy_poll_seconds && idle.lap() < eager_seconds) continue;
    if (awaited_ && idle.seconds() < eager_seconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(awaited_ ? 100us : 400us);
    }
  }
}

}  // namespace trainer

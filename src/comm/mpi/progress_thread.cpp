#include "comm/mpi/progress_thread.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "launch/mpi_check.hpp"
#include "support/clock.hpp"

namespace trainer {
namespace {

/// A poll that takes longer than this has moved much data, so more is likely to be ready.
constexpr double busy_poll_seconds = 100e-6;
/// While a caller is blocked and the core is free, polling continues this long after an operation advances.
constexpr double eager_seconds = 2e-3;

/// Each wake-up costs a compute thread tens of microseconds, while a late poll leaves the link idle. The
/// sleep therefore grows with the time that the operation has already taken.
std::chrono::duration<double> sleep_after(double seconds, bool is_awaited) {
  return std::chrono::duration<double>(is_awaited ? 100e-6 : std::clamp(seconds / 8, 200e-6, 2e-3));
}

}  // namespace

ProgressThread::ProgressThread(const World& world)
    : heartbeat_(world.identity().rank, world.identity().size), thread_([this, &world] {
        world.cpus().bind_this_thread();
        try {
          serve();
        } catch (...) {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
          done_.notify_all();
        }
      }) {}

ProgressThread::~ProgressThread() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_.notify_one();
  thread_.join();
}

ProgressThread::Ticket ProgressThread::post(int lane, std::vector<Operation> operations) {
  std::unique_lock lock(mutex_);
  std::ranges::move(operations, std::back_inserter(lanes_[lane].queue));
  const Ticket ticket{lane, lanes_[lane].posted += operations.size()};
  lock.unlock();
  work_.notify_one();
  return ticket;
}

void ProgressThread::wait(Ticket ticket) {
  std::unique_lock lock(mutex_);
  if (!is_done(ticket)) {
    wanted_ = ticket;
    awaited_ = true;
    work_.notify_one();
    done_.wait(lock, [&] { return is_done(ticket) || failure_; });
    awaited_ = false;
  }
  if (failure_) std::rethrow_exception(failure_);
}

std::optional<int> ProgressThread::silent_neighbor(double patience_seconds) {
  const std::scoped_lock lock(mutex_);
  work_.notify_one();
  return heartbeat_.silent_neighbor(patience_seconds);
}

bool ProgressThread::has_work() const {
  return std::ranges::any_of(lanes_, [](const Lane& lane) { return !lane.queue.empty(); });
}

void ProgressThread::serve() {
  Stopwatch since_advance;
  while (true) {
    std::unique_lock lock(mutex_);
    work_.wait(lock, [&] { return closing_ || has_work() || heartbeat_.is_due(); });
    if (closing_) return;
    lock.unlock();

    heartbeat_.serve();
    const Stopwatch poll;
    bool advanced = false;
    for (Lane& lane : lanes_) advanced |= advance(lane);
    if (advanced) since_advance.lap();
    if (advanced || poll.seconds() > busy_poll_seconds) continue;
    if (awaited_ && since_advance.seconds() < eager_seconds) {
      std::this_thread::yield();
    } else {
      lock.lock();
      work_.wait_for(lock, sleep_after(since_advance.seconds(), awaited_));
    }
  }
}

bool ProgressThread::advance(Lane& lane) {
  std::unique_lock lock(mutex_);
  if (lane.queue.empty()) return false;
  const Operation& operation = lane.queue.front();
  lock.unlock();

  const bool begins = !std::exchange(lane.is_in_flight, true);
  if (begins) check_mpi(operation(lane.requests.data()));
  int done = 0;
  std::array<MPI_Status, 2> statuses{};
  check_mpi(MPI_Testall(lane.requests.size(), lane.requests.data(), &done, statuses.data()));
  if (done == 0) return begins;

  lane.is_in_flight = false;
  lock.lock();
  lane.queue.pop_front();
  ++lane.completed;
  if (awaited_ && is_done(wanted_)) {
    awaited_ = false;
    lock.unlock();
    done_.notify_one();
  }
  return true;
}

}  // namespace trainer

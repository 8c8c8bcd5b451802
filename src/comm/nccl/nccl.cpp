// All tasks use one communicator and a dedicated stream, in the same order on every rank. The stream's high
// priority lets a bucket's few blocks start between the many blocks of the backward kernels.
#include "comm/nccl/nccl.hpp"

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>
#include <vector>

#include "comm/nccl/stall_monitor.hpp"
#include "comm/nccl/task.hpp"
#include "support/error.hpp"

namespace trainer::nccl {
namespace {

class NcclFabric final : public comm::Fabric {
 public:
  NcclFabric(const cuda::Device& device, const Group& group)
      : device_(device),
        ranks_(group.size),
        stall_monitor_(group.rank, group.deadline_seconds, [this] { return poll(); }) {}

  NcclFabric(const NcclFabric&) = delete;
  NcclFabric& operator=(const NcclFabric&) = delete;

  ~NcclFabric() override {
    ncclComm_t communicator = nullptr;
    {
      const std::lock_guard lock(mutex_);
      std::swap(communicator, communicator_);
    }
    if (communicator == nullptr) return;
    host_waits_ = true;
    // After a failure the other ranks may never start the sums that this one has, and only an abort ends
    // those.
    if (std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_.get()) == cudaSuccess) {
      static_cast<void>(ncclCommDestroy(communicator));
    } else {
      static_cast<void>(ncclCommAbort(communicator));
    }
  }

  /// NCCL makes its connections, and allocates for them, during the first sum.
  void connect(const Group& group) {
    ncclUniqueId id;
    if (group.id.size() != sizeof(id)) throw std::logic_error("that is not an NCCL group's id");
    std::memcpy(&id, group.id.data(), sizeof(id));
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, group.size, id, group.rank), "connect the ranks");
    {
      const std::lock_guard lock(mutex_);
      communicator_ = communicator;
    }

    double value = group.rank + 1;
    copy(probe_.data(), &value, sizeof(value));
    sum_in_order(probe_.data(), 1);
    copy(&value, probe_.data(), sizeof(value));
    if (value != group.size * (group.size + 1.0) / 2) {
      throw Error("NCCL got a sum over the ranks wrong; try NCCL_P2P_DISABLE=1, and tell the administrators");
    }
    host_waits_ = false;
  }

  int size() const override { return ranks_; }
  void sum_in_order(double* values, std::size_t count) override {
    device_.stream().wait_for(
        finished(enqueue([&](NcclTask& task) { task.allreduce(values, count, ncclDouble, ncclSum); })));
  }

  bool knows_topology() const override { return true; }
  void prepare_group(const comm::RankGroup& /*group*/) override {}

  std::shared_ptr<void> allocate(std::size_t bytes) override { return cuda::allocate_on_device(bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    device_.stream().copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
    device_.stream().synchronize();
  }

  void start(comm::TaskLabel label, const std::function<void(comm::Task&)>& describe) override {
    pending_.push_back(enqueue([&](NcclTask& task) {
      if (records_spans_) spans_.emplace_back(label).begin.record(stream_);
      describe(task);
      if (records_spans_) spans_.back().end.record(stream_);
    }));
  }

  bool is_ready() override { return finished(pending_.at(0)).has_happened(); }
  void wait() override {
    device_.stream().wait_for(finished(pending_.at(0)));
    pending_.pop_front();
  }

  void keep_spans(bool keep) override { records_spans_ = keep; }
  std::vector<comm::TaskSpan> take_spans() override {
    const cuda::Event anchor(cuda::Event::Purpose::timing);
    anchor.record(stream_);
    anchor.synchronize();
    const auto now = std::chrono::steady_clock::now();
    const auto time_of = [&](const cuda::Event& event) {
      return now - std::chrono::duration_cast<std::chrono::nanoseconds>(
                       std::chrono::duration<double>(anchor.seconds_since(event)));
    };
    std::vector<comm::TaskSpan> spans;
    for (const TimedTask& span : std::exchange(spans_, {})) {
      spans.push_back({span.label, 0, time_of(span.begin), time_of(span.end)});
    }
    return spans;
  }

 private:
  struct TimedTask {
    explicit TimedTask(comm::TaskLabel label) : label(label) {}

    comm::TaskLabel label;
    cuda::Event begin{cuda::Event::Purpose::timing};
    cuda::Event end{cuda::Event::Purpose::timing};
  };

  /// Returns the task's number.
  std::uint64_t enqueue(const std::function<void(NcclTask&)>& describe) {
    if (!pending_.empty() && started_ - pending_.front() == finishes_.size()) {
      throw std::logic_error("too many tasks at once");
    }
    ready_.record(device_.stream());
    stream_.wait_for(ready_);
    host_waits_ = true;
    NcclTask task(communicator_, {stream_.get(), device_.identity().multiprocessors});
    describe(task);
    finished(started_).record(stream_);
    host_waits_ = false;
    return started_++;
  }

  const cuda::Event& finished(std::uint64_t task) const { return finishes_[task % finishes_.size()]; }

  /// Runs on the stall monitor's thread.
  StallMonitor::TaskStatus poll() {
    // Without this call the thread would create a context on GPU 0, which may belong to another rank.
    cuda::check(cudaSetDevice(device_.identity().index), "open the GPU");
    const std::uint64_t started = started_;
    while (finished_ < started && finished(finished_).has_happened()) ++finished_;

    const std::lock_guard lock(mutex_);
    ncclResult_t result = ncclSuccess;
    if (communicator_ != nullptr) check(ncclCommGetAsyncError(communicator_, &result), "report its state");
    check(result, "finish a sum");
    return {finished_, finished_ < started || host_waits_};
  }

  const cuda::Device& device_;
  int ranks_;
  cuda::Stream stream_{cuda::Stream::Priority::high};
  cuda::Event ready_;
  /// This ring has room for one step, in which each layer has at most a bucket and two batch norm sums.
  std::vector<cuda::Event> finishes_{1024};
  std::deque<std::uint64_t> pending_;  ///< These tasks have started and have not been waited for.
  cuda::DeviceArray<double> probe_{1};
  bool records_spans_ = false;
  std::vector<TimedTask> spans_;

  std::mutex mutex_;  ///< Keeps the stall monitor off a communicator that is being created or destroyed.
  ncclComm_t communicator_ = nullptr;
  std::atomic<bool> host_waits_ = true;  ///< The host is in an NCCL call that needs the other ranks.
  std::atomic<std::uint64_t> started_ = 0;
  std::uint64_t finished_ = 0;
  StallMonitor stall_monitor_;  ///< Declared last, so that it covers the destructor's body and stops first.
};

}  // namespace

std::string version() {
  int number = 0;
  check(ncclGetVersion(&number), "report its version");
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

std::string new_group_id() {
  ncclUniqueId id;
  check(ncclGetUniqueId(&id), "open a port for the other ranks");
  return {id.internal, sizeof(id)};
}

std::unique_ptr<comm::Fabric> connect(const cuda::Device& device, const Group& group) {
  auto fabric = std::make_unique<NcclFabric>(device, group);
  fabric->connect(group);
  return fabric;
}

}  // namespace trainer::nccl

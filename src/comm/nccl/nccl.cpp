// One communicator, and buckets in the same order on every rank, on a stream of their own. Its priority lets
// a bucket's few blocks start between the many blocks of backward's kernels.
#include "comm/nccl/nccl.hpp"

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <vector>

#include "comm/nccl/deadline.hpp"
#include "support/error.hpp"

namespace trainer::nccl {
namespace {

void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess) return;
  std::string detail = ncclGetLastError(nullptr);
  std::replace(detail.begin(), detail.end(), '\n', ' ');
  throw Error(
      std::string("NCCL could not ") + action + ": " + ncclGetErrorString(result) +
      (detail.empty() ? "" : " (" + detail + ")") +
      "; run again with NCCL_DEBUG=INFO, and see that NCCL_SOCKET_IFNAME names an interface of the node");
}

class NcclReducer final : public Reducer {
 public:
  NcclReducer(const cuda::Device& device, const Group& group)
      : device_(device), deadline_(group.rank, group.deadline_seconds, [this] { return poll(); }) {}

  NcclReducer(const NcclReducer&) = delete;
  NcclReducer& operator=(const NcclReducer&) = delete;

  ~NcclReducer() override {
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

    float value = static_cast<float>(group.rank + 1);
    device_.stream().copy(probe_.data(), &value, 1);
    start(probe_.data(), 1);
    wait();
    device_.stream().copy(&value, probe_.data(), 1);
    device_.stream().synchronize();
    if (value != group.size * (group.size + 1.0) / 2) {
      throw Error("NCCL got a sum over the ranks wrong; try NCCL_P2P_DISABLE=1, and tell the administrators");
    }
    host_waits_ = false;
  }

  void start(float* values, std::size_t count) override {
    if (started_ - waited_ == summed_.size()) throw std::logic_error("too many sums at once");
    ready_.record(device_.stream());
    stream_.wait_for(ready_);
    host_waits_ = true;
    check(ncclAllReduce(values, values, count, ncclFloat, ncclSum, communicator_, stream_.get()),
          "start a sum");
    summed(started_).record(stream_);
    ++started_;
    host_waits_ = false;
  }

  void wait() override {
    if (waited_ == started_) throw std::logic_error("there is no sum to wait for");
    device_.stream().wait_for(summed(waited_++));
  }

 private:
  const cuda::Event& summed(std::uint64_t sum) const { return summed_[sum % summed_.size()]; }

  /// On the deadline's thread.
  Deadline::Progress poll() {
    // Or this thread would open GPU 0, whoever's that is.
    cuda::check(cudaSetDevice(device_.identity().index), "open the GPU");
    const std::uint64_t started = started_;
    while (finished_ < started && summed(finished_).has_happened()) ++finished_;

    const std::lock_guard lock(mutex_);
    ncclResult_t result = ncclSuccess;
    if (communicator_ != nullptr) check(ncclCommGetAsyncError(communicator_, &result), "report its state");
    check(result, "finish a sum");
    return {finished_, finished_ < started || host_waits_};
  }

  const cuda::Device& device_;
  cuda::Stream stream_{cuda::Stream::Priority::high};
  cuda::Event ready_;
  /// A ring, with far more than a step's buckets, which are at most one for each layer.
  std::vector<cuda::Event> summed_{256};
  cuda::DeviceArray<float> probe_{1};

  std::mutex mutex_;  ///< Keeps the deadline's thread off a communicator that is being made or ended
  ncclComm_t communicator_ = nullptr;
  std::atomic<bool> host_waits_ = true;  ///< In an NCCL call that needs the other ranks
  std::atomic<std::uint64_t> started_ = 0;
  std::uint64_t waited_ = 0;
  std::uint64_t finished_ = 0;
  Deadline deadline_;  ///< Last, so it covers the destructor's body and stops before the rest is gone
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

std::unique_ptr<Reducer> make_reducer(const cuda::Device& device, const Group& group) {
  auto reducer = std::make_unique<NcclReducer>(device, group);
  reducer->connect(group);
  return reducer;
}

}  // namespace trainer::nccl

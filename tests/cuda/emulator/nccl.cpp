// NCCL's allreduce between the processes of one machine, through shared memory that the group's id names.
// As with the real one on a single node, a rank whose peer has died waits for ever and reports no error.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <random>
#include <thread>

#include "cuda/emulator/emulator.hpp"

namespace trainer::emulator {
namespace {

constexpr int most_ranks = 16;
constexpr std::size_t chunk = 16384;

struct Mailbox {
  std::atomic<std::uint64_t> barriers;
  std::size_t count;
  std::array<float, chunk> values;
};
using Mailboxes = std::array<Mailbox, most_ranks>;

class Communicator {
 public:
  Communicator(const char* name, int size, int rank) : size_(size), rank_(rank) {
    const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof(Mailboxes)) != 0) fail("cannot open the ranks' shared memory");
    void* mapping = mmap(nullptr, sizeof(Mailboxes), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapping == MAP_FAILED) fail("cannot map the ranks' shared memory");
    mailboxes_ = static_cast<Mailbox*>(mapping);
    barrier();
    shm_unlink(name);
    helper_ = std::jthread([this](const std::stop_token& stop) { help_peers(stop); });
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    helper_ = {};
    *alive_ = false;
    munmap(mailboxes_, sizeof(Mailboxes));
  }

  void start_sum(const float* from, float* to, std::size_t count, cudaStream_t stream) {
    const std::lock_guard lock(device_mutex());
    pending_.push_back(enqueue(stream, [=, this, alive = alive_] {
      if (!*alive) return;
      check_range(from, count * sizeof(float), "ncclAllReduce");
      check_range(to, count * sizeof(float), "ncclAllReduce");
      sum(from, to, count);
      pending_.pop_front();
    }));
  }

 private:
  void sum(const float* from, float* to, std::size_t count) {
    mailboxes_[rank_].count = count;
    for (std::size_t first = 0; first < count; first += chunk) {
      const std::size_t size = std::min(chunk, count - first);
      std::copy_n(from + first, size, mailboxes_[rank_].values.begin());
      barrier();
      for (int peer = 0; peer < size_; ++peer) {
        if (mailboxes_[peer].count != count) fail("the ranks started different sums");
        for (std::size_t i = 0; i < size; ++i) {
          to[first + i] = mailboxes_[peer].values[i] + (peer == 0 ? 0 : to[first + i]);
        }
      }
      barrier();
    }
  }

  void barrier() {
    const std::uint64_t own = ++mailboxes_[rank_].barriers;
    for (int peer = 0; peer < size_; ++peer) {
      while (mailboxes_[peer].barriers < own) std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  /// A real GPU takes part in a sum without being waited for. This one does so once a peer has waited a
  /// while.
  void help_peers(const std::stop_token& stop) {
    constexpr int patience = 25;
    for (int waits = 0; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      const auto is_ahead = [&](const Mailbox& peer) { return peer.barriers > mailboxes_[rank_].barriers; };
      waits = std::any_of(mailboxes_, mailboxes_ + size_, is_ahead) ? waits + 1 : 0;
      if (waits < patience) continue;
      const std::unique_lock lock(device_mutex(), std::try_to_lock);
      if (!lock || pending_.empty()) continue;
      const std::function<void()> reach = pending_.front();
      reach();
    }
  }

  int size_;
  int rank_;
  Mailbox* mailboxes_ = nullptr;
  std::deque<std::function<void()>> pending_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::jthread helper_;
};

Communicator* communicator_of(ncclComm_t handle) { return reinterpret_cast<Communicator*>(handle); }

}  // namespace
}  // namespace trainer::emulator

using namespace trainer::emulator;

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the emulator refused"; }

const char* ncclGetLastError(ncclComm_t /*handle*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  // Bytes of every value follow the name, as in a real id, for whoever takes it for text.
  for (std::size_t i = 0; i < sizeof(id->internal); ++i) id->internal[i] = static_cast<char>(2 * i);
  std::snprintf(id->internal, 64, "/trainer-emulator-%d-%u", getpid(), std::random_device{}());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  if (size > most_ranks || rank >= size || id.internal[100] != static_cast<char>(200))
    return ncclInvalidArgument;
  *handle = reinterpret_cast<ncclComm_t>(new Communicator(id.internal, size, rank));
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*handle*/, ncclResult_t* result) {
  *result = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  delete communicator_of(handle);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  finish_all_streams();
  return ncclCommAbort(handle);
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t handle, cudaStream_t stream) {
  if (operation != ncclSum || type != ncclFloat) return ncclInvalidArgument;
  communicator_of(handle)->start_sum(static_cast<const float*>(from), static_cast<float*>(to), count, stream);
  return ncclSuccess;
}

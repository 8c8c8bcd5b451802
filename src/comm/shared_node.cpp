#include "comm/shared_node.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <numeric>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "backend/muon.hpp"
#include "comm/collective.hpp"
#include "support/clock.hpp"

namespace trainer::comm {
namespace {

constexpr std::size_t progress_bytes = 4096;

std::shared_ptr<std::byte> attach(int segment, pid_t creator, std::size_t bytes) {
  // In a container of its own, a rank could find another segment under that number.
  shmid_ds status{};
  if (shmctl(segment, IPC_STAT, &status) != 0 || status.shm_cpid != creator || status.shm_segsz != bytes)
    return nullptr;
  void* const address = shmat(segment, nullptr, 0);
  if (reinterpret_cast<std::intptr_t>(address) == -1) return nullptr;
  // A failure is harmless, because small pages only cost speed.
  static_cast<void>(madvise(address, bytes, MADV_HUGEPAGE));
  return {static_cast<std::byte*>(address), [](std::byte* pages) { static_cast<void>(shmdt(pages)); }};
}

/// Collective. Returns zeroed memory that the ranks of each node share, or null on all ranks if any node
/// cannot have it. System V's takes no room in /dev/shm, and is freed however the ranks end.
std::shared_ptr<std::byte> allocate_node_memory(Communicator& ranks, std::size_t bytes) {
  const Topology topology = ranks.topology();
  const int leader = topology.node_ranks().front();
  std::vector<double> all(2 * topology.nodes.size());
  double &segment = all[2L * leader], &creator = all[2L * leader + 1];
  const auto attach_to_segment = [&] {
    return attach(static_cast<int>(segment), static_cast<pid_t>(creator), bytes);
  };
  std::shared_ptr<std::byte> memory;
  if (topology.rank == leader) {
    segment = shmget(IPC_PRIVATE, bytes, 0600);
    creator = getpid();
    memory = attach_to_segment();
    // Linux keeps a removed segment, and lets others attach it, until the last process has left it.
    if (shmctl(static_cast<int>(segment), IPC_RMID, nullptr) != 0) memory = nullptr;
  }
  sum(ranks, all);
  if (topology.rank != leader) memory = attach_to_segment();
  return on_all(ranks, memory != nullptr) ? memory : nullptr;
}

/// Gives each chunk to the rank that has the least so far, which spreads every bucket evenly. Muon and LARS
/// work on whole tensors, and Muon has chosen its filters' owners.
std::set<std::size_t> own_offsets(const Plan& plan, int index, int size) {
  const std::vector<muon::Filter> filters = muon::Layout(plan).filters;
  std::set<std::size_t> offsets;
  std::vector<std::size_t> loads(size);
  for (const Parameter& parameter : plan.network.parameters) {
    const auto filter = std::ranges::find(filters, parameter.range.offset,
                                          [](const muon::Filter& one) { return one.range.offset; });
    auto owner = loads.begin();
    for (const Range& chunk : parameter.chunks()) {
      if (!plan.uses_lars || chunk.offset == parameter.range.offset) owner = std::ranges::min_element(loads);
      *owner += chunk.size;
      if (filter != filters.end() ? filter->is_own : owner - loads.begin() == index)
        offsets.insert(chunk.offset);
    }
  }
  return offsets;
}

class SystemVNode final : public SharedNode {
 public:
  SystemVNode(Communicator& ranks, const Plan& plan, int threads, std::shared_ptr<std::byte> memory)
      : ranks_(ranks),
        size_(static_cast<int>(ranks.topology().node_ranks().size())),
        index_(ranks.topology().local_rank()),
        threads_(threads),
        flat_size_(plan.network.flat_size()),
        state_(plan.state),
        own_offsets_(own_offsets(plan, index_, size_)),
        memory_(std::move(memory)) {}

  float* data(Buffer buffer) const override {
    if (buffer == Buffer::gradients) return buffer_at(index_);
    const auto found = std::ranges::find(state_, buffer, &StateEntry::buffer);
    return found == state_.end() ? nullptr : buffer_at(size_ + (found - state_.begin()));
  }

  bool owns(Range chunk) const override { return own_offsets_.contains(chunk.offset); }

  void barrier() override { trainer::barrier(ranks_); }

  double sum(double own) override {
    std::vector<double> terms(size_, std::numeric_limits<double>::infinity());
    terms[index_] = own;
    ranks_.minimum(terms);  // Every node has the same terms.
    return std::accumulate(terms.begin(), terms.end(), 0.0);
  }

  std::uint64_t arrive() override { return ++progress_of(index_); }

  bool have_all_arrived(std::uint64_t point) const override {
    for (int member = 0; member < size_; ++member) {
      if (progress_of(member) < point) return false;
    }
    return true;
  }

  void wait_for_all(std::uint64_t point) const override {
    // Most waits are short. In a long one, a rank that shares this core may need it.
    constexpr double eager_seconds = 2e-3;
    for (const Stopwatch clock; !have_all_arrived(point);) {
      clock.seconds() < eager_seconds ? std::this_thread::yield()
                                      : std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  void sum_gradients(std::span<const TensorChunk> chunks) const override {
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
    for (const TensorChunk& chunk : chunks) {
      float* const sums = buffer_at(index_) + chunk.flat;
      for (int member = 0; member < size_; ++member) {
        if (member != index_)
          std::transform(sums, sums + chunk.size, buffer_at(member) + chunk.flat, sums, std::plus());
      }
    }
  }

 private:
  float* buffer_at(std::size_t position) const {
    return reinterpret_cast<float*>(memory_.get() + size_ * progress_bytes) + position * flat_size_;
  }

  std::atomic_ref<std::uint64_t> progress_of(int member) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory_.get() + member * progress_bytes));
  }

  Communicator& ranks_;
  int size_;
  int index_;
  int threads_;
  std::size_t flat_size_;
  TrainingState state_;
  std::set<std::size_t> own_offsets_;
  /// It has a page with each rank's progress, then each rank's gradients, and then the state.
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

std::unique_ptr<SharedNode> open_shared_node(Communicator& ranks, const Plan& plan, int threads) {
  // With more ranks than this, the owner of the largest tensor would take longer than all ranks do alone.
  constexpr std::size_t most_ranks_for_whole_tensors = 32;
  const std::size_t size = ranks.topology().node_ranks().size();
  if (size == 1 || ((plan.uses_muon || plan.uses_lars) && size > most_ranks_for_whole_tensors))
    return nullptr;
  auto memory = allocate_node_memory(
      ranks, size * progress_bytes + (size + plan.state.size()) * plan.network.flat_size() * sizeof(float));
  return memory ? std::make_unique<SystemVNode>(ranks, plan, threads, std::move(memory)) : nullptr;
}

}  // namespace trainer::comm

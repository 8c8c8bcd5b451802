#include "comm/shared_node.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <numeric>
#include <thread>
#include <utility>

#include "backend/muon.hpp"
#include "comm/collective.hpp"
#include "comm/shared_memory.hpp"
#include "support/clock.hpp"

namespace trainer::comm {
namespace {

constexpr std::size_t progress_bytes = 4096;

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

}  // namespace

std::unique_ptr<SharedNode> SharedNode::open(Communicator& ranks, const Plan& plan, int threads) {
  // With more ranks than this, the owner of the largest tensor would take longer than all ranks do alone.
  constexpr std::size_t most_ranks_for_whole_tensors = 32;
  const std::size_t size = ranks.topology().node_ranks().size();
  if (size == 1 || ((plan.uses_muon || plan.uses_lars) && size > most_ranks_for_whole_tensors))
    return nullptr;
  auto memory = allocate_node_memory(
      ranks, size * progress_bytes + (size + plan.state.size()) * plan.network.flat_size() * sizeof(float));
  return memory ? std::make_unique<SharedNode>(ranks, plan, threads, std::move(memory)) : nullptr;
}

SharedNode::SharedNode(Communicator& ranks, const Plan& plan, int threads, std::shared_ptr<std::byte> memory)
    : ranks_(ranks),
      size_(static_cast<int>(ranks.topology().node_ranks().size())),
      index_(ranks.topology().local_rank()),
      threads_(threads),
      flat_size_(plan.network.flat_size()),
      state_(plan.state),
      own_offsets_(own_offsets(plan, index_, size_)),
      memory_(std::move(memory)) {}

float* SharedNode::buffer_at(std::size_t position) const {
  return reinterpret_cast<float*>(memory_.get() + size_ * progress_bytes) + position * flat_size_;
}

float* SharedNode::data(Buffer buffer) const {
  if (buffer == Buffer::gradients) return buffer_at(index_);
  const auto found = std::ranges::find(state_, buffer, &StateEntry::buffer);
  return found == state_.end() ? nullptr : buffer_at(size_ + (found - state_.begin()));
}

void SharedNode::barrier() { trainer::barrier(ranks_); }

double SharedNode::sum(double own) {
  std::vector<double> terms(size_, std::numeric_limits<double>::infinity());
  terms[index_] = own;
  ranks_.minimum(terms);  // Every node has the same terms.
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

std::atomic_ref<std::uint64_t> SharedNode::progress_of(int member) const {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory_.get() + member * progress_bytes));
}

std::uint64_t SharedNode::arrive() { return ++progress_of(index_); }

bool SharedNode::have_all_arrived(std::uint64_t point) const {
  for (int member = 0; member < size_; ++member) {
    if (progress_of(member) < point) return false;
  }
  return true;
}

void SharedNode::wait_for_all(std::uint64_t point) const {
  // Most waits are short. In a long one, a rank that shares this core may need it.
  constexpr double eager_seconds = 2e-3;
  for (const Stopwatch clock; !have_all_arrived(point);) {
    clock.seconds() < eager_seconds ? std::this_thread::yield()
                                    : std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void SharedNode::sum_gradients(std::span<const TensorChunk> chunks) const {
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
  for (const TensorChunk& chunk : chunks) {
    float* const sums = buffer_at(index_) + chunk.flat;
    for (int member = 0; member < size_; ++member) {
      if (member != index_)
        std::transform(sums, sums + chunk.size, buffer_at(member) + chunk.flat, sums, std::plus());
    }
  }
}

}  // namespace trainer::comm

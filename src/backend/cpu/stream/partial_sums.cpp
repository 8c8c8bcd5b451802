#include "backend/cpu/stream/partial_sums.hpp"

#include <stdexcept>
#include <utility>

namespace trainer::cpu {
namespace {

long partial_sum_floats(long slots, long channels) {
  return slots * 2 * padded(channels) * sizeof(double) / sizeof(float);
}

}  // namespace

void PartialSums::reserve(ThreadTeam& team, long slots, long channels) {
  team.reserve(Scratch::partial_sums, partial_sum_floats(slots, channels));
}

double* PartialSums::slot_data(long slot) {
  if (partial_sum_floats(slot + 1, channels_) > team_.reserved(Scratch::partial_sums)) {
    throw std::logic_error("an operation did not reserve its partial sums");
  }
  for (long seen = used_slots_; seen <= slot && !used_slots_.compare_exchange_weak(seen, slot + 1);) {
  }
  return reinterpret_cast<double*>(team_.scratch(Scratch::partial_sums)) + slot * 2 * channels_;
}

void PartialSums::reduce_into(std::span<double> totals) {
  const long slots = used_slots_, used = std::ssize(totals) / 2;
  const Partition partition = Partition::by_count(channels_, team_.threads(), cache_line_floats);
  team_.parallel_for(2 * partition.count(), [&](long task, int) {
    const long half = task % 2;
    const Interval channels = partition[task / 2];
    double* const sums = slot_data(0) + half * channels_;
    // The next operation expects the slots to be zero.
    for (long slot = 1; slot < slots; ++slot) {
      double* const terms = sums + slot * 2 * channels_;
      for (long c = channels.begin; c < channels.end(); ++c) sums[c] += std::exchange(terms[c], 0);
    }
    for (long c = channels.begin; c < std::min(channels.end(), used); ++c) totals[half * used + c] += sums[c];
    std::fill_n(sums + channels.begin, channels.size, 0);
  });
}

}  // namespace trainer::cpu

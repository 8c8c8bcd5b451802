#include "backend/cpu/stream/partial_sums.hpp"

#include <cmath>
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

double* PartialSums::slot_data(long slot) const {
  if (partial_sum_floats(slot + 1, channels_) > team_.reserved(Scratch::partial_sums)) {
    throw std::logic_error("an operation did not reserve its partial sums");
  }
  return reinterpret_cast<double*>(team_.scratch(Scratch::partial_sums)) + slot * 2 * channels_;
}

void PartialSums::finish_task(const TileGrid& grid, long task) {
  const long slots = grid.rows.count();
  const Partition groups = Partition::by_count(slots, std::min(max_groups, std::lround(std::sqrt(slots))));
  if (task == 0) groups_ = groups;
  const long group = grid.row_of(task) / groups.size;
  if (++finished_tasks_[group] == groups[group].size * grid.columns.count()) fold(groups[group], 1);
}

void PartialSums::reduce_into(std::span<double> totals) {
  fold({0, groups_.total}, groups_.size);
  double* const sums = slot_data(0);
  const long used = std::ssize(totals) / 2;
  for (long c = 0; c < used; ++c) {
    totals[c] += sums[c];
    totals[used + c] += sums[channels_ + c];
  }
  std::fill_n(sums, 2 * channels_, 0);
  for (std::atomic<long>& count : finished_tasks_) count = 0;
}

void PartialSums::fold(Interval slots, long step) const {
  double* const sums = slot_data(slots.begin);
  for (long slot = slots.begin + step; slot < slots.end(); slot += step) {
    double* const terms = slot_data(slot);
    for (long i = 0; i < 2 * channels_; ++i) sums[i] += std::exchange(terms[i], 0);
  }
}

}  // namespace trainer::cpu

#include "backend/arena_plan.hpp"

#include <algorithm>
#include <numeric>

namespace trainer {

// The largest tensor is placed first, and each goes into the lowest gap that fits.
ArenaPlan plan_arena(const std::vector<Lifetime>& tensors, std::size_t alignment) {
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return tensors[a].bytes > tensors[b].bytes; });
  const auto padded = [&](std::size_t i) {
    return (tensors[i].bytes + alignment - 1) / alignment * alignment;
  };

  ArenaPlan plan{std::vector<std::size_t>(tensors.size()), 0};
  std::vector<std::size_t> placed;  // It is sorted by offset.
  for (const std::size_t i : order) {
    std::size_t offset = 0;
    for (const std::size_t other : placed) {
      if (tensors[other].last < tensors[i].first || tensors[i].last < tensors[other].first) continue;
      if (offset + padded(i) <= plan.offsets[other]) break;
      offset = std::max(offset, plan.offsets[other] + padded(other));
    }
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + padded(i));
    const auto higher = [&](std::size_t other) { return plan.offsets[other] > offset; };
    placed.insert(std::find_if(placed.begin(), placed.end(), higher), i);
  }
  return plan;
}

}  // namespace trainer

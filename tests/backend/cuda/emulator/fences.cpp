// This file models the part of CUDA's memory model by which blocks of one kernel pass values to each other.
// Blocks run one at a time here, so without it a missing fence would do no harm.
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cuda/emulator/emulator.hpp"

namespace trainer::emulator {
namespace {

/// Says which thread of the current block did something, and after how many barriers.
struct Moment {
  uint3 thread;
  int barriers;
};

struct HeldStore {
  float* address;
  float value;
  Moment made;
};

struct BlockOrdering {
  bool is_only_block = false;
  int barriers = 0;
  int fences = 0;
  std::optional<Moment> atomic;
  std::optional<Moment> acquiring_fence;
};

BlockOrdering ordering;
/// The current block's stores that a fence can still publish.
std::vector<HeldStore> unfenced_stores;
/// Stores that missed their fence, and become visible only when the kernel ends.
std::vector<HeldStore> late_stores;

Moment this_moment() { return {coordinates.thread, ordering.barriers}; }

bool is_before_now(const Moment& moment) {
  const uint3 own = coordinates.thread;
  return moment.barriers < ordering.barriers ||
         (moment.thread.x == own.x && moment.thread.y == own.y && moment.thread.z == own.z);
}

void give_up_unfenced_stores() {
  late_stores.insert(late_stores.end(), unfenced_stores.begin(), unfenced_stores.end());
  unfenced_stores.clear();
}

}  // namespace

void store_for_other_blocks(float* address, float value) {
  *address = NAN;
  unfenced_stores.push_back({address, value, this_moment()});
}

void fence() {
  if (ordering.fences++ == settings().lost_fence) return;
  std::erase_if(unfenced_stores, [](const HeldStore& store) {
    if (!is_before_now(store.made)) return false;
    *store.address = store.value;
    return true;
  });
  if (ordering.atomic && is_before_now(*ordering.atomic)) ordering.acquiring_fence = this_moment();
}

unsigned atomic_increment(unsigned* counter, unsigned limit) {
  give_up_unfenced_stores();
  ordering.atomic = this_moment();
  // The blocks that are not run count as having come first.
  const unsigned old = ordering.is_only_block ? *counter + limit : *counter;
  *counter = old >= limit ? 0 : old + 1;
  return old;
}

float4 load_from_other_blocks(const float4* address) {
  if (reinterpret_cast<std::uintptr_t>(address) % sizeof(float4) != 0)
    fail("a kernel made a misaligned access");
  const bool is_ordered = ordering.acquiring_fence && is_before_now(*ordering.acquiring_fence);
  return is_ordered ? *address : float4{NAN, NAN, NAN, NAN};
}

void begin_block(bool is_only_block) {
  give_up_unfenced_stores();
  ordering = {.is_only_block = is_only_block};
}

void pass_barrier() { ++ordering.barriers; }

void end_kernel() {
  give_up_unfenced_stores();
  for (const HeldStore& store : late_stores) *store.address = store.value;
  late_stores.clear();
}

}  // namespace trainer::emulator

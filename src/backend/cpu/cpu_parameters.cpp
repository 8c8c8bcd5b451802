#include "backend/cpu/cpu_parameters.hpp"

#include <algorithm>
#include <span>

namespace trainer::cpu {

CpuParameters::CpuParameters(ThreadTeam& team, const Plan& plan)
    : team_(team),
      flat_size_(plan.network.flat_size()),
      trained_(plan.network.trained()),
      planned_(plan.buffers()),
      optimizer_(team, plan) {}

void CpuParameters::allocate() {
  for (const Buffer buffer : planned_)
    buffers_.at(static_cast<int>(buffer)) = team_.allocate_shared(flat_size_ * sizeof(float));
  optimizer_.allocate();
}

void CpuParameters::update(Range range, const UpdateRule& rule) {
  if (optimizer_.needs_all_gradients(rule)) return;
  ++changes_;
  optimizer_.update(range, rule, flat_buffers());
}

void CpuParameters::finish_update(const UpdateRule& rule) {
  if (!optimizer_.needs_all_gradients(rule)) return;
  ++changes_;
  optimizer_.update(trained_, rule, flat_buffers());
}

void CpuParameters::write(Buffer buffer, const float* values) {
  ++changes_;
  team_.run({team_.sum_arrays(values, 1, flat_size_, data(buffer), false)});
}

void CpuParameters::read(Buffer buffer, float* values) {
  team_.run({team_.sum_arrays(data(buffer), 1, flat_size_, values, false)});
}

template <typename Work>
void CpuParameters::for_each_part(Range range, const Work& work) const {
  const Partition parts = Partition::by_size(static_cast<long>(range.size), 1 << 16, cache_line_floats);
  team_.parallel_for(parts.count(), [&](long task, int) {
    work(Range{range.offset + parts[task].begin, static_cast<std::size_t>(parts[task].size)});
  });
}

void CpuParameters::rescale(Buffer buffer, float factor) {
  ++changes_;
  for_each_part(trained_, [&](Range part) {
    for (float& value : std::span(data(buffer) + part.offset, part.size)) value *= factor;
  });
}

void CpuParameters::swap_weights_and_average() {
  ++changes_;
  // The layers keep the weights' address, so the values themselves change places.
  float* const weights = data(Buffer::weights);
  for_each_part({0, static_cast<std::size_t>(flat_size_)}, [&](Range part) {
    std::swap_ranges(weights + part.offset, weights + part.end(), data(Buffer::moving_average) + part.offset);
  });
}

}  // namespace trainer::cpu

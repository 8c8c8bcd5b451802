#include "backend/cpu/cpu_parameters.hpp"

#include <span>

namespace trainer::cpu {

CpuParameters::CpuParameters(const ThreadTeam& team, const Plan& plan)
    : team_(team),
      flat_size_(plan.network.flat_size()),
      planned_(plan.buffers()),
      optimizer_(team, plan.network) {}

void CpuParameters::allocate() {
  for (const Buffer buffer : planned_)
    buffers_.at(static_cast<int>(buffer)) = team_.allocate_shared(flat_size_ * sizeof(float));
}

void CpuParameters::update(Range range, const Sgd& sgd) {
  ++changes_;
  optimizer_.update(range, sgd, flat_buffers());
}

void CpuParameters::write(Buffer buffer, const float* values) {
  ++changes_;
  team_.run({team_.sum_arrays(values, 1, flat_size_, data(buffer), false)});
}

void CpuParameters::read(Buffer buffer, float* values) {
  team_.run({team_.sum_arrays(data(buffer), 1, flat_size_, values, false)});
}

void CpuParameters::rescale(Buffer buffer, float factor) {
  ++changes_;
  const Partition parts = Partition::by_size(flat_size_, 1 << 16, cache_line_floats);
  team_.parallel_for(parts.count(), [&](long task, int) {
    for (float& value : std::span(data(buffer) + parts[task].begin, parts[task].size)) value *= factor;
  });
}

}  // namespace trainer::cpu

#include "backend/cpu/cpu_parameters.hpp"

#include <algorithm>
#include <span>

namespace trainer::cpu {

CpuParameters::CpuParameters(ThreadTeam& team, const Plan& plan)
    : team_(team),
      node_(plan.node_group),
      flat_size_(plan.network.flat_size()),
      trained_(plan.network.trained()),
      planned_(plan.buffers()),
      optimizer_(team, plan) {}

void CpuParameters::allocate() {
  optimizer_.allocate();
  if (node_ != nullptr) return;
  for (const Buffer buffer : planned_)
    buffers_.at(static_cast<int>(buffer)) = team_.allocate_shared(flat_size_ * sizeof(float));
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

template <typename Work>
void CpuParameters::change_state(const Work& work) {
  ++changes_;
  if (node_ != nullptr) node_->barrier();
  optimizer_.for_each_own_range(work);
  if (node_ != nullptr) node_->barrier();
}

void CpuParameters::write(Buffer buffer, const float* values) {
  change_state([&](Range part) { std::copy_n(values + part.offset, part.size, data(buffer) + part.offset); });
}

void CpuParameters::read(Buffer buffer, float* values) {
  team_.run({team_.sum_arrays(data(buffer), 1, flat_size_, values, false)});
}

void CpuParameters::rescale(Buffer buffer, float factor) {
  change_state([&](Range part) {
    if (part.offset < trained_.offset) return;
    for (float& value : std::span(data(buffer) + part.offset, part.size)) value *= factor;
  });
}

void CpuParameters::swap_weights_and_average() {
  // The layers keep the weights' address, so the values themselves change places.
  float* const weights = data(Buffer::weights);
  change_state([&](Range part) {
    std::swap_ranges(weights + part.offset, weights + part.end(), data(Buffer::moving_average) + part.offset);
  });
}

}  // namespace trainer::cpu

#include "backend/cuda/optimizer.hpp"

#include <algorithm>
#include <vector>

namespace trainer::cuda {
namespace {

/// PyTorch's.
constexpr float first_loss_scale = 65536;

}  // namespace

Optimizer::Optimizer(const Device& device, const Plan& plan)
    : device_(device),
      size_(plan.network.flat_size()),
      scales_loss_(plan.precision == Precision::fp16),
      is_statistic_(size_ / Parameter::alignment) {
  for (DeviceArray<float>& buffer : buffers_) {
    buffer = DeviceArray<float>(size_);
    device.stream().zero(buffer.data(), size_ * sizeof(float));
  }
  std::vector<std::uint8_t> flags(size_ / Parameter::alignment);
  for (const Parameter& parameter : plan.network.parameters) {
    const std::size_t groups = (parameter.range.size + Parameter::alignment - 1) / Parameter::alignment;
    std::fill_n(&flags[parameter.range.offset / Parameter::alignment], groups, is_statistic(parameter.role));
  }
  device.stream().copy(is_statistic_.data(), flags.data(), flags.size());
  write_state({{scales_loss_ ? first_loss_scale : 1, 0, 0}});
}

std::size_t Optimizer::device_bytes(const Plan& plan) {
  return plan.network.flat_size() * 3 * sizeof(float) + plan.network.flat_size() / Parameter::alignment;
}

void Optimizer::write(Buffer buffer, const float* values) {
  device_.stream().copy(data(buffer), values, size_);
  device_.stream().synchronize();
}

void Optimizer::read(Buffer buffer, float* values) const {
  device_.stream().copy(values, data(buffer), size_);
  device_.stream().synchronize();
}

LossScale Optimizer::loss_scale() const {
  if (!scales_loss_) return {};
  kernels::ScaleState state;
  device_.stream().copy(&state, state_.data(), 1);
  device_.stream().synchronize();
  return state.loss;
}

void Optimizer::set_loss_scale(const LossScale& loss) {
  // A checkpoint from another precision has no scale to give.
  if (scales_loss_ && loss.scale > 0) write_state({loss});
}

void Optimizer::update(Range range, const Sgd& sgd) {
  if (range.size == 0) return;
  if (scales_loss_) {
    kernels::detect_overflow(device_.queue(), flat(), range);
  } else {
    kernels::sgd_step(device_.queue(), flat(), range, sgd);
  }
}

void Optimizer::finish_update(const Sgd& sgd) {
  if (!scales_loss_) return;
  kernels::sgd_step(device_.queue(), flat(), {0, size_}, sgd);
  kernels::adjust_loss_scale(device_.queue(), state_.data());
}

kernels::FlatBuffers Optimizer::flat() const {
  return {data(Buffer::weights), data(Buffer::gradients), data(Buffer::momentum), is_statistic_.data(),
          state_.data()};
}

void Optimizer::write_state(const kernels::ScaleState& state) {
  device_.stream().copy(state_.data(), &state, 1);
  device_.stream().synchronize();
}

}  // namespace trainer::cuda

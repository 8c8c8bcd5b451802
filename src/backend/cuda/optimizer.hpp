#pragma once

#include <array>
#include <vector>

#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// The three flat buffers, and SGD on them. In fp16 it also keeps the loss scale, on the device, so the host
/// never waits to learn of an overflow. It looks for one in the summed gradients, where every rank finds the
/// same.
class Optimizer {
 public:
  Optimizer(const Device& device, const Plan& plan);

  static std::size_t device_bytes(const Plan& plan);

  float* data(Buffer buffer) const { return buffers_.at(static_cast<std::size_t>(buffer)).data(); }
  void write(Buffer buffer, const float* values);
  void read(Buffer buffer, float* values) const;
  void rescale(Buffer buffer, float factor);

  /// In device memory, and 1 without loss scaling.
  const float* scale() const { return &state_.data()->loss.scale; }
  LossScale loss_scale() const;
  void set_loss_scale(const LossScale& loss);

  void update(Range range, const Sgd& sgd);
  void finish_update(const Sgd& sgd);

 private:
  kernels::FlatBuffers flat() const;
  void step(Range range, const Sgd& sgd);
  void write_state(const kernels::ScaleState& state);

  const Device& device_;
  std::size_t size_;
  bool scales_loss_;
  std::array<DeviceArray<float>, 3> buffers_;
  std::vector<kernels::Piece> pieces_;
  DeviceArray<kernels::Piece> device_pieces_;
  DeviceArray<kernels::LarsSums> lars_;
  DeviceArray<kernels::ScaleState> state_{1};
};

}  // namespace trainer::cuda

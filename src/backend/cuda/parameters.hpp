#pragma once

#include <array>
#include <vector>

#include "backend/cuda/device.hpp"
#include "backend/cuda/profiler.hpp"
#include "backend/parameters.hpp"

namespace trainer::cuda {

/// Holds the flat buffers and runs SGD on them. In fp16 it also keeps the loss scale, on the device, so the
/// host never waits to learn of an overflow. It looks for overflows in the summed gradients, so every rank
/// finds the same ones.
class CudaParameters final : public Parameters {
 public:
  CudaParameters(const Device& device, const Plan& plan, CudaProfiler& profiler);

  static std::size_t device_bytes(const Plan& plan);

  float* data(Buffer buffer) override { return buffers_.at(static_cast<std::size_t>(buffer)).data(); }
  void write(Buffer buffer, const float* values) override;
  void read(Buffer buffer, float* values) override;
  /// There are no copies to refresh, since every pass packs its filters from the weights again.
  void rescale(Buffer buffer, float factor) override;

  /// Returns the loss scale's address on the device. Without loss scaling the scale is 1.
  const float* device_loss_scale() const { return &loss_scale_state_.data()->loss.scale; }
  LossScale loss_scale() override;
  void set_loss_scale(const LossScale& loss) override;

  void update(Range range, const Sgd& sgd) override;
  void finish_update(const Sgd& sgd) override;

 private:
  kernels::FlatBuffers flat_buffers();
  void launch_sgd(Range range, const Sgd& sgd);
  void write_loss_scale_state(const kernels::LossScaleState& state);

  const Device& device_;
  CudaProfiler& profiler_;
  std::size_t flat_size_;
  bool scales_loss_;
  std::array<DeviceArray<float>, buffer_count> buffers_;
  std::vector<kernels::ParameterChunk> chunks_;
  DeviceArray<kernels::ParameterChunk> device_chunks_;
  DeviceArray<kernels::LarsSums> lars_sums_;
  DeviceArray<kernels::LossScaleState> loss_scale_state_{1};
};

}  // namespace trainer::cuda

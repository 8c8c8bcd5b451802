#include "backend/cuda/cuda.hpp"

#include <algorithm>

#include "backend/cuda/compute.hpp"

namespace trainer::cuda {
namespace {

std::size_t bytes_without_workspace(const Plan& plan, const TensorArena& arena) {
  return arena.bytes() + CudaParameters::device_bytes(plan) + upload_bytes(plan);
}

const TensorArena& allocated(TensorArena& arena, const BackendOptions& options) {
  arena.allocate(options.isolate_tensors);
  return arena;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Device& device, const Plan& plan, const BackendOptions& options)
      : device_(device),
        arena_(plan, device.queue()),
        conv_runner_(device, arena_.convolutions(), options),
        profiler_(device.stream(), options.on_kernel_timed),
        // The arena gets its memory only now, since the trials of cuDNN's plans need it until then.
        parameters_(device, plan, allocated(arena_, options), profiler_),
        compute_(device, plan, arena_, conv_runner_, parameters_, profiler_),
        memory_bytes_(bytes_without_workspace(plan, arena_) + conv_runner_.workspace_bytes()) {}

  Compute& compute() override { return compute_; }
  Parameters& parameters() override { return parameters_; }
  Profiler& profiler() override { return profiler_; }

  DeviceInfo info() const override {
    DeviceInfo info = device_.info();
    info.memory_bytes = memory_bytes_;
    return info;
  }

 private:
  const Device& device_;
  TensorArena arena_;
  ConvRunner conv_runner_;
  CudaProfiler profiler_;
  CudaParameters parameters_;
  CudaCompute compute_;
  std::size_t memory_bytes_;
};

}  // namespace

std::size_t bytes_needed(const Device& device, const Plan& plan) {
  constexpr std::size_t kernel_code_bytes = std::size_t{256} << 20;
  const TensorArena arena(plan, device.queue());
  std::size_t workspace = 0;
  for (const Convolution& convolution : arena.convolutions()) {
    workspace = std::max(workspace, convolution.workspace_limit());
  }
  return bytes_without_workspace(plan, arena) + workspace + kernel_code_bytes;
}

std::unique_ptr<Backend> make_backend(const Device& device, const Plan& plan, const BackendOptions& options) {
  device.identity().require(plan.precision);
  return std::make_unique<CudaBackend>(device, plan, options);
}

}  // namespace trainer::cuda

#include "train/device.hpp"

#include "backend/cpu/cpu.hpp"
#include "comm/collective.hpp"
#include "train/gpu_choice.hpp"

namespace trainer {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(const Config& config, Communicator& ranks, int threads)
      : ranks_(ranks),
        threads_(threads),
        algorithm_(config.conv_algorithm == "direct" ? cpu::ConvAlgorithm::direct
                                                     : cpu::ConvAlgorithm::automatic) {
    if (config.mixed_precision || (!config.precision.empty() && config.precision != "fp32")) {
      throw InputError("CPUs train in fp32 only; drop --precision and --mixed-precision");
    }
    if (config.autotune) throw InputError("--autotune is for GPUs, and this run is on CPUs; drop it");
  }

  std::string backend_name() const override { return "cpu"; }
  Precision precision() const override { return Precision::fp32; }
  std::size_t host_bytes(const Plan& plan) const override {
    return cpu::memory_needed(plan, threads_, algorithm_);
  }
  std::unique_ptr<Backend> open(const Plan& plan) override {
    return cpu::make_backend(plan, threads_, algorithm_);
  }
  std::unique_ptr<Reducer> make_reducer(Backend& /*backend*/) override { return ranks_.make_reducer(); }
  Reducer& fabric() override { return *(fabric_ = ranks_.make_reducer()); }

 private:
  Communicator& ranks_;
  std::unique_ptr<Reducer> fabric_;
  int threads_;
  cpu::ConvAlgorithm algorithm_;
};

/// The ranks may have different GPUs, and must all use a precision that the oldest has.
Precision gpu_precision(const Config& config, Communicator& ranks, const cuda::GpuIdentity& own) {
  for (const Precision precision : every_precision) {
    if (config.precision != name_of(precision)) continue;
    together(ranks, [&] { own.require(precision); });
    return precision;
  }
  if (on_all(ranks, own.supports(Precision::bf16)))
    return config.mixed_precision ? Precision::bf16 : Precision::tf32;
  return config.mixed_precision ? Precision::fp16 : Precision::fp32;
}

class CudaDevice final : public Device {
 public:
  /// Collective.
  CudaDevice(const Config& config, Communicator& ranks, std::unique_ptr<gpu::Gpu> gpu)
      : gpu_(std::move(gpu)),
        precision_(gpu_precision(config, ranks, gpu_->identity())),
        options_{.autotune = config.autotune} {
    if (config.conv_algorithm != "auto") {
      throw SharedError("--conv-algorithm is for CPUs; drop it, or give --no-cuda", ExitCode::bad_input);
    }
    // Now, so that NCCL's buffers are taken before the plan is checked against the free memory.
    reducer_ = ranks.size() > 1 ? connect_gpus(*gpu_, ranks, config.stall_timeout) : ranks.make_reducer();
  }

  std::string backend_name() const override { return "cuda"; }
  Precision precision() const override { return precision_; }
  std::size_t host_bytes(const Plan& plan) const override {
    constexpr std::size_t allowance_for_libraries = std::size_t{1} << 30;
    return cuda::upload_bytes(plan) + allowance_for_libraries;
  }
  std::unique_ptr<Backend> open(const Plan& plan) override { return gpu_->make_backend(plan, options_); }
  std::unique_ptr<Reducer> make_reducer(Backend& /*backend*/) override { return std::move(reducer_); }
  Reducer& fabric() override { return *reducer_; }
  gpu::Gpu* gpu() override { return gpu_.get(); }

 private:
  std::unique_ptr<gpu::Gpu> gpu_;
  Precision precision_;
  cuda::BackendOptions options_;
  std::unique_ptr<Reducer> reducer_;
};

}  // namespace

std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads) {
  if (auto gpu = open_gpu(config.backend, job)) {
    return std::make_unique<CudaDevice>(config, job.ranks, std::move(gpu));
  }
  std::unique_ptr<Device> device;
  together(job.ranks, [&] { device = std::make_unique<CpuDevice>(config, job.ranks, threads); });
  return device;
}

}  // namespace trainer

#include "train/device.hpp"

#include <fmt/format.h>

#include <utility>

#include "backend/cpu/cpu.hpp"
#include "comm/autotune.hpp"
#include "comm/collective.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "train/gpu_choice.hpp"
#include "train/tuning.hpp"

namespace trainer {
namespace {

Precision cpu_precision(const Config& config, Communicator& ranks) {
  if (!config.mixed_precision && (config.precision.empty() || config.precision == "fp32"))
    return Precision::fp32;
  run_collectively(ranks, [&] {
    if (!config.mixed_precision && config.precision != "bf16") {
      throw InputError("CPUs train in fp32 or bf16, not " + config.precision +
                       "; drop --precision, or give bf16");
    }
    if (!cpu::has_bf16()) {
      throw InputError(
          "this CPU has no bf16 instructions (AVX-512 BF16 or Arm's BFDOT), so bf16 would be slower than "
          "fp32; drop --precision and --mixed-precision");
    }
  });
  return Precision::bf16;
}

/// The options that need the most memory of all that the run may use.
comm::ExchangeOptions largest_exchange(const Config& config) {
  comm::ExchangeOptions options = exchange_options(config);
  if (config.autotune && !config.fusion_threshold_is_given)
    options.bucket_bytes = comm::largest_tuned_bucket_bytes;
  return options;
}

class CpuDevice final : public Device {
 public:
  /// Collective.
  CpuDevice(const Config& config, Communicator& ranks, int threads)
      : Device(config),
        precision_(cpu_precision(config, ranks)),
        threads_(threads),
        algorithm_(config.conv_algorithm == "direct" ? ConvAlgorithm::direct
                                                     : ConvAlgorithm::automatic),
        exchange_(largest_exchange(config)),
        topology_(ranks.topology()),
        fabric_(ranks.make_fabric()) {}

  std::string backend_name() const override { return "cpu"; }
  DeviceInfo info() const override { return cpu::describe(); }
  Precision precision() const override { return precision_; }
  std::size_t host_bytes(const Plan& plan) const override {
    return cpu::memory_needed(plan, threads_, algorithm_) +
           (fabric_ ? comm::Exchange::bytes_needed(topology_, plan.network, exchange_) : 0);
  }
  std::unique_ptr<Backend> open(const Plan& plan, const std::function<void()>& /*on_progress*/) override {
    return cpu::make_backend(plan, threads_, algorithm_);
  }
  comm::Fabric* fabric() const override { return fabric_.get(); }

 private:
  Precision precision_;
  int threads_;
  ConvAlgorithm algorithm_;
  comm::ExchangeOptions exchange_;
  comm::Topology topology_;
  std::unique_ptr<comm::Fabric> fabric_;
};

/// The ranks may have different GPUs, and must all use a precision that the oldest has.
Precision gpu_precision(const Config& config, Communicator& ranks, const cuda::GpuIdentity& own) {
  for (const Precision precision : every_precision) {
    if (config.precision != name_of(precision)) continue;
    run_collectively(ranks, [&] { own.require(precision); });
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
      : Device(config),
        gpu_(std::move(gpu)),
        precision_(gpu_precision(config, ranks, gpu_->identity())),
        autotunes_(config.autotune),
        exchange_(largest_exchange(config)),
        topology_(ranks.topology()) {
    if (config.conv_algorithm != "auto") {
      throw SharedError("--conv-algorithm is for CPUs; drop it, or give --no-cuda", ExitCode::bad_input);
    }
    // Now, so that NCCL's buffers are taken before the plan is checked against the free memory.
    if (ranks.size() > 1) fabric_ = connect_gpus(*gpu_, ranks, config.stall_timeout);
  }

  std::string backend_name() const override { return "cuda"; }
  DeviceInfo info() const override { return gpu_->info(); }
  Precision precision() const override { return precision_; }
  std::size_t host_bytes(const Plan& plan) const override {
    constexpr std::size_t allowance_for_libraries = std::size_t{1} << 30;
    return cuda::upload_bytes(plan) + allowance_for_libraries;
  }
  std::size_t gpu_exchange_bytes(const Network& network) const override {
    if (!fabric_) return 0;
    // NCCL makes its buffers for sends and receives only at the first one to each peer.
    constexpr std::size_t allowance_for_sends = std::size_t{256} << 20;
    const bool may_send = exchange_.adasum || exchange_.algorithm == AllreduceAlgorithm::hierarchical ||
                          (autotunes_ && exchange_.algorithm == AllreduceAlgorithm::automatic);
    return comm::Exchange::bytes_needed(topology_, network, exchange_) + (may_send ? allowance_for_sends : 0);
  }
  std::unique_ptr<Backend> open(const Plan& plan, const std::function<void()>& on_progress) override {
    std::string last_named;
    const auto warn_of_a_wrong_plan = [&](const cuda::PlanCheck& check) {
      if (check.passed() || std::exchange(last_named, check.convolution) == check.convolution) return;
      print_warning(
          fmt::format("on {}, a plan of cuDNN's computed the {} wrongly, and is passed over; check this GPU "
                      "with trainer doctor",
                      host_name(), check.convolution));
    };
    return gpu_->make_backend(plan, {.autotune = autotunes_,
                                     .reserved_bytes = gpu_exchange_bytes(plan.network),
                                     .on_progress = on_progress,
                                     .on_plan_checked = warn_of_a_wrong_plan});
  }
  comm::Fabric* fabric() const override { return fabric_.get(); }
  gpu::Gpu* gpu() override { return gpu_.get(); }

 private:
  std::unique_ptr<gpu::Gpu> gpu_;
  Precision precision_;
  bool autotunes_;
  comm::ExchangeOptions exchange_;
  comm::Topology topology_;
  std::unique_ptr<comm::Fabric> fabric_;
};

}  // namespace

std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads) {
  if (auto gpu = open_gpu(config, job))
    return std::make_unique<CudaDevice>(config, job.ranks, std::move(gpu));
  if (!cpu::is_built()) {
    throw SharedError(
        "this build has no CPU back end; run it on a GPU with --backend cuda, or build with oneDNN",
        ExitCode::bad_input);
  }
  return std::make_unique<CpuDevice>(config, job.ranks, threads);
}

}  // namespace trainer

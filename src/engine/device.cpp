#include "engine/device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/cpu.hpp"
#include "comm/autotune.hpp"
#include "comm/collective.hpp"
#include "engine/sync_options.hpp"
#include "launch/memory_limit.hpp"
#include "support/checksum.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

Precision cpu_precision(const DeviceOptions& options, Communicator& ranks) {
  const bool is_mixed =
      options.mixed_precision() || (options.prefer_mixed_precision() && on_all(ranks, cpu::has_bf16()));
  const Precision wanted = options.precision().value_or(is_mixed ? Precision::bf16 : Precision::fp32);
  if (wanted == Precision::fp32) return wanted;
  run_collectively(ranks, [&] {
    if (wanted != Precision::bf16) {
      throw InputError(
          fmt::format("CPUs train in fp32 or bf16, not {}; drop --precision, or give bf16", name_of(wanted)));
    }
    if (!cpu::has_bf16()) {
      throw InputError(
          "this CPU has no bf16 instructions (AVX-512 BF16 or Arm's BFDOT), so bf16 would be slower than "
          "fp32; drop --precision and --mixed-precision");
    }
  });
  return Precision::bf16;
}

/// Returns the options that need the most memory of all that the run may use.
comm::ExchangeOptions largest_exchange(const Config& config) {
  comm::ExchangeOptions options = sync_options(config.communication).exchange;
  if (tunes_bucket_size(config)) options.bucket_bytes = comm::largest_tuned_bucket_bytes;
  return options;
}

/// Ranks that train alone have different gradients, so each computes all of its own directions.
bool shares_muon(const Config& config) {
  return config.optimizer.kind() == OptimizerKind::muon && config.communication.average_every() == 0;
}

class CpuDevice final : public Device {
 public:
  /// Collective.
  CpuDevice(const Config& config, Communicator& ranks, int threads)
      : precision_(cpu_precision(config.device, ranks)),
        threads_(threads),
        algorithm_(config.device.conv_algorithm()),
        exchange_(largest_exchange(config)),
        topology_(ranks.topology()),
        fabric_(ranks.make_fabric()) {}

  BackendKind kind() const override { return BackendKind::cpu; }
  DeviceInfo info() const override { return cpu::describe(); }
  Precision precision() const override { return precision_; }
  std::optional<Peak> peak() const override {
    const std::optional<double> flops = cpu::peak_flops(threads_, precision_);
    return flops ? std::optional(Peak{*flops, PeakSource::measured}) : std::nullopt;
  }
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
Precision gpu_precision(const DeviceOptions& options, Communicator& ranks, const cuda::GpuIdentity& own) {
  if (const std::optional<Precision> wanted = options.precision()) {
    run_collectively(ranks, [&] { own.require(*wanted); });
    return *wanted;
  }
  const bool is_mixed =
      options.mixed_precision() || options.gpu_mixed_precision() || options.prefer_mixed_precision();
  if (on_all(ranks, own.supports(Precision::bf16))) return is_mixed ? Precision::bf16 : Precision::tf32;
  return is_mixed ? Precision::fp16 : Precision::fp32;
}

class CudaDevice final : public Device {
 public:
  /// Collective.
  CudaDevice(const Config& config, Communicator& ranks, std::unique_ptr<gpu::Gpu> gpu)
      : gpu_(std::move(gpu)),
        precision_(gpu_precision(config.device, ranks, gpu_->identity())),
        autotunes_(config.device.autotune()),
        uses_graphs_(!config.device.no_cuda_graphs()),
        shares_muon_(shares_muon(config)),
        exchange_(largest_exchange(config)),
        topology_(ranks.topology()) {
    if (config.device.conv_algorithm() != ConvAlgorithm::automatic) {
      throw SharedError("--conv-algorithm is for CPUs; drop it, or give --no-cuda", ExitCode::bad_input);
    }
    // Connect now, so that NCCL's buffers are taken before the plan is checked against the free memory.
    if (ranks.size() > 1) fabric_ = connect_gpus(*gpu_, ranks, config.communication.stall_timeout());
  }

  BackendKind kind() const override { return BackendKind::cuda; }
  DeviceInfo info() const override { return gpu_->info(); }
  Precision precision() const override { return precision_; }
  std::optional<Peak> peak() const override {
    const std::optional<double> flops = gpu_->identity().peak_flops(precision_);
    return flops ? std::optional(Peak{*flops, PeakSource::specification}) : std::nullopt;
  }
  std::size_t host_bytes(const Plan& plan) const override {
    constexpr std::size_t allowance_for_libraries = std::size_t{1} << 30;
    return cuda::upload_bytes(plan) + allowance_for_libraries;
  }
  std::size_t gpu_exchange_bytes(const Network& network) const override {
    if (!fabric_) return 0;
    // NCCL makes its buffers for sends and receives only at the first one to each peer.
    constexpr std::size_t allowance_for_sends = std::size_t{256} << 20;
    const bool may_send = shares_muon_ || exchange_.adasum ||
                          exchange_.algorithm == AllreduceAlgorithm::hierarchical ||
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
    return gpu_->make_backend(plan,
                              {.autotune = autotunes_,
                               .uses_graphs = uses_graphs_,
                               .on_fallback = [this](const std::string& note) { notes.push_back(note); },
                               .on_progress = on_progress,
                               .on_plan_checked = warn_of_a_wrong_plan});
  }
  comm::Fabric* fabric() const override { return fabric_.get(); }
  gpu::Gpu* gpu() override { return gpu_.get(); }

 private:
  std::unique_ptr<gpu::Gpu> gpu_;
  Precision precision_;
  bool autotunes_;
  bool uses_graphs_;
  bool shares_muon_;
  comm::ExchangeOptions exchange_;
  comm::Topology topology_;
  std::unique_ptr<comm::Fabric> fabric_;
};

std::unique_ptr<Device> make_device(const Config& config, const Job& job, int threads) {
  if (auto gpu = open_gpu(config.device, job))
    return std::make_unique<CudaDevice>(config, job.ranks, std::move(gpu));
  if (!cpu::is_built()) {
    throw SharedError(
        "this build has no CPU back end; run it on a GPU with --backend cuda, or build with oneDNN",
        ExitCode::bad_input);
  }
  return std::make_unique<CpuDevice>(config, job.ranks, threads);
}

}  // namespace

bool Device::are_nodes_alike(Communicator& ranks) const {
  const DeviceInfo own = info();
  // cuBLASLt chooses its kernels by the GPU and by how many filters a rank has.
  return all_equal(ranks, checksum(fmt::format("{} {} {}", own.model, own.instruction_set,
                                               ranks.topology().node_ranks().size())));
}

void Device::share_muon(Communicator& ranks) {
  if (fabric() != nullptr) muon_group_.emplace(*fabric(), ranks.topology(), are_nodes_alike(ranks));
}

std::unique_ptr<comm::SharedNode> share_node(Device& device, Communicator& ranks, const Plan& plan,
                                             const comm::SyncOptions& sync, int threads) {
  if (device.kind() != BackendKind::cpu || ranks.size() == 1 || sync.average_every || sync.exchange.adasum)
    return nullptr;
  const AllreduceAlgorithm algorithm =
      comm::resolve_allreduce(sync.exchange.algorithm, *device.fabric(), ranks.topology());
  // Every rank maps all of its node's gradients, which would count against ulimit -v.
  const bool is_unlimited = process_memory_limit().bytes == std::numeric_limits<std::size_t>::max();
  if (algorithm == AllreduceAlgorithm::library || !device.are_nodes_alike(ranks) ||
      !on_all(ranks, is_unlimited))
    return nullptr;
  return comm::open_shared_node(ranks, plan, threads);
}

std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads) {
  std::unique_ptr<Device> device = make_device(config, job, threads);
  if (config.communication.sync_batch_norm()) device->synchronize_batch_norm();
  if (shares_muon(config)) device->share_muon(job.ranks);
  return device;
}

}  // namespace trainer

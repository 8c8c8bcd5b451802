#include "train/device.hpp"

#include <fmt/format.h>

#include "backend/cpu/cpu.hpp"
#include "comm/collective.hpp"
#include "support/environment.hpp"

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

 private:
  Communicator& ranks_;
  int threads_;
  cpu::ConvAlgorithm algorithm_;
};

bool slurm_granted_a_gpu() {
  return environment("SLURM_STEP_GPUS") || environment("SLURM_JOB_GPUS") ||
         environment_number("SLURM_GPUS_ON_NODE").value_or(0) > 0;
}

}  // namespace

std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads) {
  std::unique_ptr<Device> device;
  together(job.ranks, [&] {
    if (config.backend == "cuda" || (config.backend == "auto" && slurm_granted_a_gpu())) {
      throw InputError(
          "this trainer was built without CUDA, so it cannot use a GPU; to run on CPUs, pass --no-cuda");
    }
    device = std::make_unique<CpuDevice>(config, job.ranks, threads);
  });
  return device;
}

}  // namespace trainer

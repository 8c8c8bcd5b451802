#include "backend/cpu/cpu.hpp"

#include <fmt/format.h>
#include <dnnl.hpp>

#include "backend/cpu/cpu_compute.hpp"
#include "backend/cpu/cpu_parameters.hpp"
#include "backend/cpu/cpu_profiler.hpp"
#include "backend/cpu/runtime/instruction_set.hpp"

namespace trainer::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  /// The constructor only plans; allocate() makes the back end usable.
  CpuBackend(const Plan& plan, int threads, ConvAlgorithm algorithm, const Processor& processor)
      : plan_(plan),
        team_(threads, processor),
        parameters_(team_, plan_),
        compute_(team_, plan_, algorithm) {}

  std::size_t bytes() const { return parameters_.bytes() + compute_.bytes() + team_.reserved_bytes(); }

  void allocate() {
    team_.allocate();
    parameters_.allocate();
    compute_.allocate(parameters_.flat_buffers());
  }

  Compute& compute() override { return compute_; }
  Parameters& parameters() override { return parameters_; }
  Profiler& profiler() override { return profiler_; }

  DeviceInfo info() const override {
    DeviceInfo info = describe();
    info.memory_bytes = bytes();
    return info;
  }

 private:
  Plan plan_;
  ThreadTeam team_;
  CpuParameters parameters_;
  CpuCompute compute_;
  CpuProfiler profiler_;
};

}  // namespace

bool is_built() { return true; }

bool has_bf16() { return has_bf16_instructions(); }

DeviceInfo describe() {
  const dnnl_version_t& version = *dnnl::version();
  return {.backend = "cpu",
          .instruction_set = instruction_set(),
          .libraries = {{"onednn", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)},
                        {"highway", TRAINER_HIGHWAY_VERSION}}};
}

std::unique_ptr<Backend> make_backend(const Plan& plan, int threads, ConvAlgorithm algorithm) {
  return make_backend(plan, threads, algorithm, Processor::detect());
}

std::unique_ptr<Backend> make_backend(const Plan& plan, int threads, ConvAlgorithm algorithm,
                                      const Processor& processor) {
  auto backend = std::make_unique<CpuBackend>(plan, threads, algorithm, processor);
  backend->allocate();
  return backend;
}

std::size_t memory_needed(const Plan& plan, int threads, ConvAlgorithm algorithm) {
  // This empties oneDNN's cache. A search for the batch that fits would otherwise keep the kernels of every
  // plan, some 40 MB each.
  const int capacity = dnnl::get_primitive_cache_capacity();
  dnnl::set_primitive_cache_capacity(0);
  dnnl::set_primitive_cache_capacity(capacity);
  return CpuBackend(plan, threads, algorithm, Processor::detect()).bytes();
}

}  // namespace trainer::cpu

// gpu_check [--isolate]: every operation in every precision that the GPU has, and an NCCL sum on one rank.
// --isolate gives each tensor an allocation of its own, where compute-sanitizer can see an overrun.
#include <string>

#include "gpu/checks.hpp"
#include "program.hpp"

int main(int argc, char** argv) {
  using namespace trainer;
  return gpu::run_on_first_gpu([&](gpu::Library& library, gpu::Gpu& gpu) {
    cuda::BackendOptions options;
    options.isolate_tensors = argc == 2 && std::string(argv[1]) == "--isolate";
    if (argc > 1 && !options.isolate_tensors) throw InputError("usage: gpu_check [--isolate]");

    std::size_t failures = 0;
    for (const Precision precision : gpu::precisions_of(gpu)) {
      const conformance::Outcome outcome = gpu::check_operations(gpu, precision, options);
      std::printf("%s: %zu of %d comparisons failed; the largest error is %.2f of its tolerance\n",
                  name_of(precision), outcome.failures.size(), outcome.comparisons, outcome.worst);
      for (const std::string& failure : outcome.failures) std::printf("  %s\n", failure.c_str());
      failures += outcome.failures.size();
    }
    const auto fabric = gpu.connect({library.new_group_id(), 0, 1, 120});
    const std::size_t wrong = gpu::count_wrong_sums(gpu, *fabric, 0, 1);
    std::printf("NCCL %s: %zu wrong sums\n", library.nccl_version().c_str(), wrong);
    if (failures + wrong > 0) throw Error("the CUDA back end is wrong on this GPU, so do not train with it");
  });
}

#include "backend/cpu/instruction_set.hpp"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <hwy/targets.h>

#include <mutex>

#include "backend/cpu/cpu.hpp"

namespace trainer::cpu {

std::string instruction_set() {
  const std::string name = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return name.substr(name.starts_with("cpu_isa_") ? 8 : 0);
}

void limit_kernels() {
#if HWY_ARCH_X86
  static std::once_flag once;
  std::call_once(once, [] {
    const auto has = [](dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; };
    // A better target has a lower bit.
    const std::int64_t best = has(dnnl_cpu_isa_avx512_core_bf16) ? HWY_AVX3_ZEN4
                              : has(dnnl_cpu_isa_avx512_core)    ? HWY_AVX3
                              : has(dnnl_cpu_isa_avx2)           ? HWY_AVX2
                                                                 : HWY_SSE2;
    hwy::DisableTargets(best - 1);
  });
#endif
}

bool has_bf16() {
  limit_kernels();
  return (hwy::SupportedTargets() & HWY_TARGETS & (HWY_AVX3_ZEN4 | HWY_NEON_BF16)) != 0;
}

}  // namespace trainer::cpu

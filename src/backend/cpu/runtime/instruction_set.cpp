#include "backend/cpu/runtime/instruction_set.hpp"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <hwy/targets.h>

namespace trainer::cpu {
namespace {

/// Returns the Highway targets that this CPU has and that oneDNN's limit allows. Better ones have lower bits.
std::int64_t allowed_targets() {
  std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
#if HWY_ARCH_X86
  const auto has = [](dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; };
  const std::int64_t best = has(dnnl_cpu_isa_avx512_core_bf16) ? HWY_AVX3_ZEN4
                            : has(dnnl_cpu_isa_avx512_core)    ? HWY_AVX3
                            : has(dnnl_cpu_isa_avx2)           ? HWY_AVX2
                                                               : HWY_SSE2;
  targets &= ~(best - 1);
#endif
  return targets | HWY_STATIC_TARGET;
}

/// Chooses only once, because asking Highway what the CPU supports also resets its choice.
std::int64_t chosen_targets() {
  static const std::int64_t targets = [] {
    const std::int64_t allowed = allowed_targets();
    hwy::GetChosenTarget().Update(allowed);
    return allowed;
  }();
  return targets;
}

}  // namespace

std::string instruction_set() {
  const std::string name = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  return name.substr(name.starts_with("cpu_isa_") ? 8 : 0);
}

void select_kernels() { chosen_targets(); }

bool has_bf16_instructions() { return (chosen_targets() & (HWY_AVX3_ZEN4 | HWY_NEON_BF16)) != 0; }

}  // namespace trainer::cpu

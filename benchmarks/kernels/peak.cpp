// Measures the peak FLOP/s of all threads, with nothing but multiply-adds on registers.
#include <omp.h>

#include "kernels/tensors.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Returns the number of floating-point operations that it did.
double run_fma_chains(float factor) {
  constexpr int chains = 12, steps = 1 << 20;
  Vector sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = splat(factor * i);
  for (int step = 0; step < steps; ++step) {
    HWY_UNROLL(12)
    for (Vector& sum : sums) sum = hn::MulAdd(sum, splat(factor), splat(factor));
  }
  for (const Vector& sum : sums) benchmark::DoNotOptimize(hn::ReduceSum(floats, sum));
  return 2.0 * chains * steps * lanes;
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {
namespace {

HWY_EXPORT(run_fma_chains);

void fma_peak(benchmark::State& state) {
  double flops = 0;
  for ([[maybe_unused]] auto iteration : state) {
    flops = 0;
#pragma omp parallel reduction(+ : flops)
    flops = HWY_DYNAMIC_DISPATCH(run_fma_chains)(0.5F);
  }
  count_flops(state, flops);
}
BENCHMARK(fma_peak)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu
#endif

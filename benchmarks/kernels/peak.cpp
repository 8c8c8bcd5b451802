// What all threads can do with nothing but multiply-adds on registers.
#include <omp.h>

#include "kernels/tensors.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Returns how many operations it did.
double spin(float factor) {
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

HWY_EXPORT(spin);

void fma_peak(benchmark::State& state) {
  double flops = 0;
  for ([[maybe_unused]] auto iteration : state) {
    flops = 0;
#pragma omp parallel reduction(+ : flops)
    flops = HWY_DYNAMIC_DISPATCH(spin)(0.5F);
  }
  count_flops(state, flops);
}
BENCHMARK(fma_peak)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu
#endif

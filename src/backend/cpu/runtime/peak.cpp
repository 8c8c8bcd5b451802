#include "backend/cpu/runtime/peak.hpp"

#include <algorithm>

#include "support/clock.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/runtime/peak.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Independent chains hide the multipliers' latency, but must all stay in registers.
constexpr int peak_chains = HWY_ARCH_X86 && lanes < 16 ? 12 : 24;
constexpr int peak_steps = (6 << 20) / peak_chains;

template <typename MultiplyAdd>
HWY_INLINE void run_chains(float factor, const MultiplyAdd& multiply_add_to) {
  Vector sums[peak_chains];
  for (int i = 0; i < peak_chains; ++i) sums[i] = splat(factor * i);
  for (int step = 0; step < peak_steps; ++step) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = multiply_add_to(sum);
  }
  Vector total = hn::Zero(floats);
  for (const Vector& sum : sums) total = hn::Add(total, sum);
  [[maybe_unused]] const volatile float kept = hn::ReduceSum(floats, total);
}

double run_peak_kernel(float factor, bool in_bf16) {
  const Vector factors = splat(factor);
  if (in_bf16) {
    const auto pairs = hn::BitCast(bf16_pairs, factors);
    run_chains(factor, [&](Vector sum) HWY_ATTR {
      Vector rest = hn::Zero(floats);
      sum = hn::ReorderWidenMulAccumulate(floats, pairs, pairs, sum, rest);
      return hn::RearrangeToOddPlusEven(sum, rest);
    });
  } else {
    run_chains(factor, [&](Vector sum) HWY_ATTR { return hn::MulAdd(sum, factors, factors); });
  }
  return (in_bf16 ? 4.0 : 2.0) * peak_chains * peak_steps * lanes;
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(run_peak_kernel);

double run_multiply_adds(Precision precision) {
  return HWY_DYNAMIC_DISPATCH(run_peak_kernel)(0.5F, precision == Precision::bf16);
}

double measure_peak_flops(int threads, Precision precision) {
  constexpr double seconds = 0.02;
  double best = 0;
  for (const Stopwatch since_start; best == 0 || since_start.seconds() < seconds;) {
    double flops_per_second = 0;
#pragma omp parallel num_threads(threads) reduction(+ : flops_per_second)
    {
#pragma omp barrier
      const Stopwatch clock;
      const double flops = run_multiply_adds(precision);
      flops_per_second = flops / clock.seconds();
    }
    best = std::max(best, flops_per_second);
  }
  return best;
}

}  // namespace trainer::cpu
#endif

// Measures the peak FLOP/s of all threads, with nothing but multiply-adds on registers.
#include "backend/cpu/runtime/peak.hpp"

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void fma_peak(benchmark::State& state) {
  constexpr int repeats = 4;  // These make the start of the parallel region negligible.
  double flops = 0;
  for ([[maybe_unused]] auto iteration : state) {
    flops = 0;
#pragma omp parallel reduction(+ : flops)
    for (int i = 0; i < repeats; ++i) flops += run_multiply_adds(Precision::fp32);
  }
  count_flops(state, flops);
}
BENCHMARK(fma_peak)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu

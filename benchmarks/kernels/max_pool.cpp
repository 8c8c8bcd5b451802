// ResNet's max pool at 224 px and batch 32 on all threads, in bytes of its input a second.
#include "backend/cpu/max_pool.hpp"

#include "backend/cpu/blend.hpp"
#include "backend/cpu/store.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void max_pool(benchmark::State& state) {
  constexpr long batch = 32;
  constexpr Shape in{112, 112, 64}, out{56, 56, 64};
  Workers workers(omp_get_max_threads());
  const MaxPool pool(workers, {{1, in}, {2, out}}, batch);
  workers.allocate();
  const OwnedTensor input(batch * in.pixels(), in.channels), output(batch * out.pixels(), out.channels);
  std::vector<std::uint8_t> winners(batch * out.size());
  for ([[maybe_unused]] auto iteration : state) {
    if (state.range(0) != 0) {
      pool.backward(Blend(output.view), winners.data(), Store({input.view}));
    } else {
      pool.forward(Blend(input.view), Store({output.view}), winners.data());
    }
  }
  state.SetBytesProcessed(state.iterations() * batch * in.size() * sizeof(float));
}
BENCHMARK(max_pool)->ArgName("backward")->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu

// Times ResNet's max pool at 224 px and batch 32 on all threads, in bytes of its input per second.
#include "backend/cpu/layers/max_pool.hpp"

#include <omp.h>

#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/fused_output.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void max_pool(benchmark::State& state) {
  constexpr long batch = 32;
  constexpr Shape in{112, 112, 64}, out{56, 56, 64};
  ThreadTeam team(omp_get_max_threads());
  const MaxPool pool(team, {{1, in}, {2, out}}, batch);
  team.allocate();
  const OwnedTensor input(batch * in.pixels(), in.channels), output(batch * out.pixels(), out.channels);
  std::vector<std::uint8_t> argmax(batch * out.size());
  for ([[maybe_unused]] auto iteration : state) {
    if (state.range(0) != 0) {
      pool.backward(FusedInput(output.view), argmax.data(), FusedOutput(input.view));
    } else {
      pool.forward(FusedInput(input.view), FusedOutput(output.view), argmax.data());
    }
  }
  state.SetBytesProcessed(state.iterations() * batch * in.size() * sizeof(float));
}
BENCHMARK(max_pool)->ArgName("backward")->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu

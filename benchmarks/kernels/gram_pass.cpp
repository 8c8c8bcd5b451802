// Times the Gram matrix of each of ResNet50's first three stages at 224 px and batch 32, on all threads.
// FLOP/s counts the whole square, of which only a little over half is computed.
#include "backend/cpu/conv/gram_pass.hpp"

#include <omp.h>

#include "backend/cpu/stream/fused_input.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void gram_pass(benchmark::State& state) {
  const long channels = state.range(0), side = 56L * 64 / channels;
  const ConvShape layer{.batch = 32, .height = side, .width = side, .inputs = channels};
  ThreadTeam team(omp_get_max_threads());
  const GramPass pass(team, layer);
  team.allocate();
  const OwnedTensor input(layer.input_pixels(), channels);
  const MappedMemory origin = filled_memory(channels), moments = filled_memory(GramPass::floats(channels));
  for ([[maybe_unused]] auto iteration : state)
    pass.run(FusedInput(input.view), origin.floats(), moments.floats());
  count_flops(state, 2.0 * layer.input_pixels() * channels * channels);
}
BENCHMARK(gram_pass)
    ->ArgName("channels")
    ->Arg(64)
    ->Arg(128)
    ->Arg(256)
    ->Unit(benchmark::kMillisecond)
    ->UseRealTime();

}  // namespace
}  // namespace trainer::cpu

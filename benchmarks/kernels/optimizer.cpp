// Times one SGD update of all of ResNet50. It is bound by memory, since it reads three buffers and writes
// two.
#include "backend/cpu/layers/optimizer.hpp"

#include <benchmark/benchmark.h>
#include <omp.h>

#include "model/resnet.hpp"

namespace {

using namespace trainer;
using namespace trainer::cpu;

void update(benchmark::State& state) {
  const Network network = build_network(find_model("resnet50"), 224, 200);
  const ThreadTeam team(omp_get_max_threads());
  Optimizer optimizer(team, network);
  const std::size_t bytes = network.flat_size() * sizeof(float);
  const MappedMemory weights(bytes), gradients(bytes), momentum(bytes);
  for (const MappedMemory* buffer : {&weights, &gradients, &momentum}) buffer->touch(team.threads());

  for ([[maybe_unused]] auto iteration : state) {
    optimizer.update(
        {0, network.flat_size()},
        {.rate = 0.1F, .momentum = 0.9F, .weight_decay = 5e-5F, .lars_trust = state.range(0) * 1e-3F},
        {weights.floats(), gradients.floats(), momentum.floats()});
  }
  state.SetBytesProcessed(state.iterations() * 5 * bytes);
}
BENCHMARK(update)->ArgName("lars")->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond)->UseRealTime();

}  // namespace

// Times one update of all of ResNet50. SGD and LARS are bound by memory, and Muon by its products.
#include <benchmark/benchmark.h>
#include <omp.h>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/cpu_parameters.hpp"
#include "model/initialize.hpp"
#include "model/resnet.hpp"

namespace {

using namespace trainer;
using namespace trainer::cpu;

void update(benchmark::State& state, UpdateRule rule, bool uses_muon, Precision precision) {
  if (precision == Precision::bf16 && !has_bf16()) return state.SkipWithMessage("this CPU has no bf16");
  const Plan plan{.network = build_network(find_model("resnet50"), 224, 200),
                  .precision = precision,
                  .state = {weights_entry, momentum_entry, second_moment_entry},
                  .uses_muon = uses_muon};
  ThreadTeam team(omp_get_max_threads());
  CpuParameters parameters(team, plan);
  team.allocate();
  parameters.allocate();
  for (const Buffer buffer : {Buffer::weights, Buffer::gradients})
    parameters.write(buffer, initial_weights(plan.network, static_cast<int>(buffer), LastScale::one).data());

  rule.rate = 1e-3F;
  rule.momentum = 0.9F;
  for ([[maybe_unused]] auto iteration : state) {
    parameters.update(plan.network.trained(), rule);
    parameters.finish_update(rule);
  }
}

void in_milliseconds(benchmark::Benchmark* registered) {
  registered->Unit(benchmark::kMillisecond)->UseRealTime();
}

BENCHMARK_CAPTURE(update, sgd, {}, false, Precision::fp32)->Apply(in_milliseconds);
BENCHMARK_CAPTURE(update, lars, {.lars_trust = 1e-3F}, false, Precision::fp32)->Apply(in_milliseconds);
BENCHMARK_CAPTURE(update, adamw, {.adam_step = 1}, false, Precision::fp32)->Apply(in_milliseconds);
BENCHMARK_CAPTURE(update, muon, {.adam_step = 1}, true, Precision::fp32)->Apply(in_milliseconds);
BENCHMARK_CAPTURE(update, muon_bf16, {.adam_step = 1}, true, Precision::bf16)->Apply(in_milliseconds);

}  // namespace

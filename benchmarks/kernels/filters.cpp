// Turning a filter in the flat buffer into the right operand of products, in bytes of the filter a second.
#include "backend/cpu/packed_filter.hpp"
#include "backend/cpu/winograd_filter.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

constexpr ConvShape shape{.batch = 32, .height = 14, .width = 14, .inputs = 256, .outputs = 256, .kernel = 3};

void time_filter(benchmark::State& state, Workers& workers, const auto& prepare) {
  workers.allocate();
  const Pages filter = filled(shape.filter().size());
  for ([[maybe_unused]] auto iteration : state) prepare(filter.floats());
  state.SetBytesProcessed(state.iterations() * shape.filter().size() * sizeof(float));
}

void packed_filter(benchmark::State& state, Direction direction) {
  Workers workers(omp_get_max_threads());
  const PackedFilter packed(workers, shape, direction);
  time_filter(state, workers, [&](const float* filter) { packed.pack(filter); });
}
BENCHMARK_CAPTURE(packed_filter, forward, Direction::forward)->UseRealTime();
BENCHMARK_CAPTURE(packed_filter, backward, Direction::backward)->UseRealTime();

void winograd_filter(benchmark::State& state, Direction direction) {
  Workers workers(omp_get_max_threads());
  const WinogradFilter transformed(workers, shape.filter(), direction, Blocks(shape));
  time_filter(state, workers, [&](const float* filter) { transformed.prepare(filter); });
}
BENCHMARK_CAPTURE(winograd_filter, forward, Direction::forward)->UseRealTime();
BENCHMARK_CAPTURE(winograd_filter, backward, Direction::backward)->UseRealTime();

}  // namespace
}  // namespace trainer::cpu

// One thread's transforms for each side of a block, in its cache, in channels of a block a second.
#include "backend/cpu/winograd_transforms.hpp"

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void winograd(benchmark::State& state, Transform which) {
  constexpr long points = 49, channels = 128, stride = Matrix::stride_for(channels);
  const Pages from = filled(points * stride), to = filled(points * stride);
  for ([[maybe_unused]] auto iteration : state) {
    transform(which, state.range(0), {from.floats(), stride}, channels, {to.floats(), stride});
  }
  state.SetItemsProcessed(state.iterations() * channels);
}

void each_side(benchmark::Benchmark* run) { run->ArgName("side")->Arg(2)->Arg(4)->Arg(5); }

BENCHMARK_CAPTURE(winograd, input, Transform::input)->Apply(each_side);
BENCHMARK_CAPTURE(winograd, output_gradient, Transform::output_gradient)->Apply(each_side);
BENCHMARK_CAPTURE(winograd, filter, Transform::filter)->Apply(each_side);
BENCHMARK_CAPTURE(winograd, output, Transform::output)->Apply(each_side);
BENCHMARK_CAPTURE(winograd, filter_gradient, Transform::filter_gradient)->Apply(each_side);

}  // namespace
}  // namespace trainer::cpu

// One thread's transforms of F(4x4, 3x3) in its cache, in channels of a block a second.
#include "backend/cpu/winograd_transforms.hpp"

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void winograd(benchmark::State& state, Transform which) {
  constexpr long points = 36, channels = 128, stride = Matrix::stride_for(channels);
  const Pages from = filled(points * stride), to = filled(points * stride);
  for ([[maybe_unused]] auto iteration : state) {
    transform(which, 4, {from.floats(), stride}, channels, {to.floats(), stride});
  }
  state.SetItemsProcessed(state.iterations() * channels);
}
BENCHMARK_CAPTURE(winograd, input, Transform::input);
BENCHMARK_CAPTURE(winograd, output_gradient, Transform::output_gradient);
BENCHMARK_CAPTURE(winograd, filter, Transform::filter);
BENCHMARK_CAPTURE(winograd, output, Transform::output);
BENCHMARK_CAPTURE(winograd, filter_gradient, Transform::filter_gradient);

}  // namespace
}  // namespace trainer::cpu

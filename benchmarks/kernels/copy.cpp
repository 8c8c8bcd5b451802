// One thread's copies of a tile of a filter in its cache.
#include "backend/cpu/copy.hpp"

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void copy(benchmark::State& state) {
  constexpr long side = 128, stride = Matrix::stride_for(side);
  const Pages from = filled(side * stride), to = filled(side * stride);
  for ([[maybe_unused]] auto iteration : state) {
    if (state.range(0) != 0) {
      transpose_matrix({from.floats(), stride}, {side, side}, {to.floats(), stride});
    } else {
      copy_matrix({from.floats(), stride}, {side, side}, {to.floats(), stride});
    }
  }
  state.SetBytesProcessed(state.iterations() * side * side * sizeof(float));
}
BENCHMARK(copy)->ArgName("transposed")->Arg(0)->Arg(1);

}  // namespace
}  // namespace trainer::cpu

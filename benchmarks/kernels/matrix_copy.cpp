// Times one thread's copy and transpose of a filter tile in its cache.
#include "backend/cpu/runtime/matrix_copy.hpp"

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

void copy(benchmark::State& state) {
  constexpr long side = 128, stride = Matrix::stride_for(side);
  const MappedMemory from = filled_memory(side * stride), to = filled_memory(side * stride);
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

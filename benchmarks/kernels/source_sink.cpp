// Times one thread's Sources and Sinks on a tile in its cache, in bytes of the tile per second.
#include "backend/cpu/conv/image_patches.hpp"
#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/fused_output.hpp"
#include "backend/cpu/stream/gradient_output.hpp"
#include "backend/cpu/stream/normalized_output.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

constexpr Tile tile{{0, 96}, {0, 256}};

struct Operands {
  explicit Operands(ElementType type)
      : x(tile.rows.size, tile.columns.size, type), y(tile.rows.size, tile.columns.size, type) {}

  AffineTensor scaled(const OwnedTensor& tensor) const {
    return {tensor.view, factors.floats(), factors.floats()};
  }
  Matrix matrix() const { return {values.floats(), Matrix::stride_for(tile.columns.size)}; }

  OwnedTensor x, y;
  MappedMemory factors = filled_memory(tile.columns.size);
  MappedMemory values = filled_memory(tile.rows.size * Matrix::stride_for(tile.columns.size));
};

void count_bytes(benchmark::State& state, long columns = tile.columns.size) {
  state.SetBytesProcessed(state.iterations() * tile.rows.size * columns * sizeof(float));
}

void fused_input(benchmark::State& state, ElementType type) {
  const Operands in(type);
  const FusedInput source({in.scaled(in.x), state.range(0) == 2 ? in.scaled(in.y) : AffineTensor{}, true});
  for ([[maybe_unused]] auto iteration : state) source.read_range(tile, in.matrix());
  count_bytes(state);
}
BENCHMARK_CAPTURE(fused_input, fp32, ElementType::fp32)->ArgName("terms")->Arg(1)->Arg(2);
BENCHMARK_CAPTURE(fused_input, bf16, ElementType::bf16)->ArgName("terms")->Arg(1)->Arg(2);

/// Calls make_sink(operands, sums), and times the Sink that it returns.
void time_sink(benchmark::State& state, ElementType type, const auto& make_sink) {
  const Operands in(type);
  ThreadTeam team(1);
  PartialSums::reserve(team, 1, tile.columns.size);
  team.allocate();
  PartialSums sums(team, tile.columns.size);
  const auto sink = make_sink(in, &sums);
  for ([[maybe_unused]] auto iteration : state) sink.write_range(tile, in.matrix(), 0);
  count_bytes(state);
}

void fused_output(benchmark::State& state, ElementType type) {
  time_sink(state, type, [](const Operands& in, PartialSums* sums) { return FusedOutput(in.x.view, sums); });
}
BENCHMARK_CAPTURE(fused_output, fp32, ElementType::fp32);
BENCHMARK_CAPTURE(fused_output, bf16, ElementType::bf16);

void normalized_output(benchmark::State& state, ElementType type) {
  time_sink(state, type, [](const Operands& in, PartialSums* /*sums*/) {
    return NormalizedOutput({.target = in.scaled(in.x), .residual = {in.y.view}, .relu = true});
  });
}
BENCHMARK_CAPTURE(normalized_output, fp32, ElementType::fp32);
BENCHMARK_CAPTURE(normalized_output, bf16, ElementType::bf16);

void gradient_output(benchmark::State& state, ElementType type) {
  time_sink(state, type, [](const Operands& in, PartialSums* sums) {
    return GradientOutput(
        {.target = in.x.view, .sums = sums, .standardized = in.scaled(in.y), .relu_mask = in.scaled(in.y)});
  });
}
BENCHMARK_CAPTURE(gradient_output, fp32, ElementType::fp32);
BENCHMARK_CAPTURE(gradient_output, bf16, ElementType::bf16);

void image_patches(benchmark::State& state) {
  const ConvShape stem{.batch = 1, .height = 224, .width = 224, .inputs = 3, .kernel = 7, .stride = 2};
  const MappedMemory image = filled_memory(stem.input_pixels() * stem.inputs + cache_line_floats);
  const Operands out(ElementType::fp32);
  const ImagePatches source(image.floats(), stem);
  const Tile patches{{50 * stem.output_width(), tile.rows.size}, {0, padded(stem.patch_size())}};
  for ([[maybe_unused]] auto iteration : state) source.read_range(patches, out.matrix());
  count_bytes(state, patches.columns.size);
}
BENCHMARK(image_patches);

}  // namespace
}  // namespace trainer::cpu

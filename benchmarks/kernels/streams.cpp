// One thread's Sources and Sinks on a tile in its cache, in bytes of the tile a second.
#include "backend/cpu/blend.hpp"
#include "backend/cpu/image_patches.hpp"
#include "backend/cpu/store.hpp"
#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

constexpr Tile tile{{0, 96}, {0, 256}};

struct Operands {
  explicit Operands(Type type)
      : x(tile.rows.size, tile.columns.size, type), y(tile.rows.size, tile.columns.size, type) {}

  Term scaled(const OwnedTensor& tensor) const { return {tensor.view, factors.floats(), factors.floats()}; }
  Matrix matrix() const { return {values.floats(), Matrix::stride_for(tile.columns.size)}; }

  OwnedTensor x, y;
  Pages factors = filled(tile.columns.size);
  Pages values = filled(tile.rows.size * Matrix::stride_for(tile.columns.size));
};

void count_bytes(benchmark::State& state, long columns = tile.columns.size) {
  state.SetBytesProcessed(state.iterations() * tile.rows.size * columns * sizeof(float));
}

void blend(benchmark::State& state, Type type) {
  const Operands in(type);
  const Blend source({in.scaled(in.x), state.range(0) == 2 ? in.scaled(in.y) : Term{}, true});
  for ([[maybe_unused]] auto iteration : state) source.read_run(tile, in.matrix());
  count_bytes(state);
}
BENCHMARK_CAPTURE(blend, fp32, Type::fp32)->ArgName("terms")->Arg(1)->Arg(2);
BENCHMARK_CAPTURE(blend, bf16, Type::bf16)->ArgName("terms")->Arg(1)->Arg(2);

void store(benchmark::State& state, Type type) {
  const Operands in(type);
  Workers workers(1);
  Partials::reserve(workers, 1, tile.columns.size);
  workers.allocate();
  Partials sums(workers, tile.columns.size);
  const Term raw = state.range(0) != 0 ? in.scaled(in.y) : Term{};
  const Store sink({.target = in.x.view, .sums = &sums, .partner = raw, .gate = raw});
  for ([[maybe_unused]] auto iteration : state) sink.write_run(tile, in.matrix(), 0);
  count_bytes(state);
}
BENCHMARK_CAPTURE(store, fp32, Type::fp32)->ArgName("backward")->Arg(0)->Arg(1);
BENCHMARK_CAPTURE(store, bf16, Type::bf16)->ArgName("backward")->Arg(0)->Arg(1);

void image_patches(benchmark::State& state) {
  const ConvShape stem{.batch = 1, .height = 224, .width = 224, .inputs = 3, .kernel = 7, .stride = 2};
  const Pages image = filled(stem.input_pixels() * stem.inputs + line_floats);
  const Operands out(Type::fp32);
  const ImagePatches source(image.floats(), stem);
  const Tile patches{{50 * stem.output_width(), tile.rows.size}, {0, padded(stem.patch_size())}};
  for ([[maybe_unused]] auto iteration : state) source.read_run(patches, out.matrix());
  count_bytes(state, patches.columns.size);
}
BENCHMARK(image_patches);

}  // namespace
}  // namespace trainer::cpu

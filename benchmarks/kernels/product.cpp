// One thread's product on operands in its cache, beside oneDNN's on the same operands.
#include "backend/cpu/product.hpp"

#include <omp.h>
#include <dnnl.hpp>

#include "kernels/tensors.hpp"

namespace trainer::cpu {
namespace {

constexpr long rows = 96;

void product(benchmark::State& state, Type type) {
  const long depth = elements_in(state.range(0), type), columns = state.range(1);
  const Pages a = filled(rows * Matrix::stride_for(depth)), b = filled(depth * columns);
  const Pages c = filled(rows * Matrix::stride_for(columns));
  Prefetch nothing;
  for ([[maybe_unused]] auto iteration : state) {
    for (long column = 0; column < columns; column += panel_floats) {
      multiply({.type = type,
                .size = {rows, panel_floats},
                .depth = depth,
                .a = LeftOperand::rows_of({a.floats(), Matrix::stride_for(depth)}),
                .b = {b.floats() + column * depth, panel_floats},
                .c = {c.floats() + column, Matrix::stride_for(columns)}},
               nothing);
    }
  }
  count_flops(state, 2.0 * rows * state.range(0) * columns);
}

void product_in_onednn(benchmark::State& state) {
  const long depth = state.range(0), columns = state.range(1);
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::stream stream(engine);
  const auto matrix = [](long height, long width, dnnl::memory::format_tag order) {
    return dnnl::memory::desc({height, width}, dnnl::memory::data_type::f32, order);
  };
  constexpr auto ab = dnnl::memory::format_tag::ab, any = dnnl::memory::format_tag::any;
  const dnnl::matmul::primitive_desc plan(engine, matrix(rows, depth, ab), matrix(depth, columns, any),
                                          matrix(rows, columns, ab));
  const Pages a = filled(rows * depth), b = filled(plan.weights_desc().get_size()),
              c = filled(rows * columns);
  const std::unordered_map<int, dnnl::memory> operands{
      {DNNL_ARG_SRC, {plan.src_desc(), engine, a.data()}},
      {DNNL_ARG_WEIGHTS, {plan.weights_desc(), engine, b.data()}},
      {DNNL_ARG_DST, {plan.dst_desc(), engine, c.data()}}};
  const dnnl::matmul matmul(plan);
  for ([[maybe_unused]] auto iteration : state) matmul.execute(stream, operands);
  count_flops(state, 2.0 * rows * depth * columns);
  omp_set_num_threads(threads);
}

void sizes(benchmark::Benchmark* family) {
  family->ArgNames({"depth", "columns"})->ArgsProduct({{64, 256}, {64, 256}});
}
BENCHMARK_CAPTURE(product, fp32, Type::fp32)->Apply(sizes);
BENCHMARK_CAPTURE(product, bf16, Type::bf16)->Apply(sizes);
BENCHMARK(product_in_onednn)->Apply(sizes);

}  // namespace
}  // namespace trainer::cpu

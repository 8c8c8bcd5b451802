#include "backend/cpu/gemm/gemm.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

// A block of C stays in registers, of which it takes 24 of 32, or 12 of 16.
constexpr int block_rows = 6;
constexpr int block_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;
constexpr long min_burst_period = 4;

constexpr hn::Repartition<Bf16, Floats> bf16_pairs;

template <ElementType Type>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (Type == ElementType::fp32) {
    return hn::MulAdd(a, b, sum);
  } else {
    Vector rest = hn::Zero(floats);
    sum = hn::ReorderWidenMulAccumulate(floats, hn::BitCast(bf16_pairs, a), hn::BitCast(bf16_pairs, b), sum,
                                        rest);
    return hn::RearrangeToOddPlusEven(sum, rest);
  }
}

/// The state of the prefetching that a GEMM does between its steps along the depth.
struct PrefetchState {
  PrefetchQueue& queue;
  long burst_period = 1;        ///< Steps between two bursts of the queue; a power of two.
  std::uintptr_t upcoming = 0;  ///< The next address to prefetch in Gemm::upcoming.
  long upcoming_stride = 0;     ///< Bytes by which that address advances per step.
};

template <ElementType Type, int Rows, int Vectors>
HWY_INLINE void micro_kernel(const Gemm& args, const float* a, const float* b, float* c,
                             PrefetchState& prefetching) {
  const long a_row = args.a.row_stride, a_step = args.a.depth_stride, b_step = args.b.stride;
  const long c_row = args.c.stride;
  Vector sums[Rows][Vectors];
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = hn::Zero(floats);
    // C may have left the cache, because Winograd's planes together do not fit in it.
    if (i % Vectors * lanes % cache_line_floats == 0) {
      __builtin_prefetch(c + i / Vectors * c_row + i % Vectors * lanes, 1);
    }
  }

  for (long remaining = args.depth; remaining > 0;
       a += a_step, b += b_step, prefetching.upcoming += prefetching.upcoming_stride) {
    if ((--remaining & (prefetching.burst_period - 1)) == 0) prefetching.queue.fetch_burst();
    PrefetchQueue::fetch_line(std::bit_cast<const std::byte*>(prefetching.upcoming));
    Vector b_vectors[Vectors];
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) b_vectors[v] = load(b + v * lanes);
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      const Vector a_value = splat(a[r * a_row]);
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) sums[r][v] = multiply_add<Type>(a_value, b_vectors[v], sums[r][v]);
    }
  }

  const bool adds = args.adds;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* const target = c + i / Vectors * c_row + i % Vectors * lanes;
    const Vector sum = sums[i / Vectors][i % Vectors];
    store(adds ? hn::Add(sum, load(target)) : sum, target);
  }
}

/// Covers all blocks of `rows` in one call, because an indirect call per block would slow shallow GEMMs down.
template <ElementType Type, int Rows, int Vectors>
void multiply_strip(const Gemm& shared_args, Interval rows, long column, PrefetchState& shared_prefetching) {
  // The compiler knows that no store to C can change these copies.
  const Gemm args = shared_args;
  PrefetchState prefetching = shared_prefetching;
  for (long row = rows.begin; row < rows.end(); row += Rows) {
    micro_kernel<Type, Rows, Vectors>(args, args.a.data + row * args.a.row_stride, args.b.data + column,
                                      args.c[row] + column, prefetching);
  }
  shared_prefetching.upcoming = prefetching.upcoming;
}

/// The kernel for r rows and v vectors is at (r - 1) * block_vectors + v - 1.
template <ElementType Type, int... Index>
constexpr auto strip_kernels(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_strip<Type, Index / block_vectors + 1, Index % block_vectors + 1>...};
}

void multiply_tile(const Gemm& args, PrefetchQueue& prefetch) {
  constexpr auto indices = std::make_integer_sequence<int, block_rows * block_vectors>();
  static constexpr std::array kernels{strip_kernels<ElementType::fp32>(indices),
                                      strip_kernels<ElementType::bf16>(indices)};
  constexpr long block_columns = block_vectors * lanes;

  // The blocks have nearly equal heights, because one of only a row or two would be bound by FMA latency.
  const long blocks = ceil_div(args.size.rows, block_rows), height = args.size.rows / blocks;
  const Interval taller_rows{0, args.size.rows % blocks * (height + 1)},
      rest{taller_rows.size, args.size.rows - taller_rows.size};
  const long steps = blocks * ceil_div(args.size.columns, block_columns) * args.depth;
  const std::size_t burst_period =
      std::max(min_burst_period, prefetch.multiplications_per_burst() / (block_rows * block_columns));
  // If no operand is upcoming, the prefetch stays on a line of B, which is needed anyway.
  PrefetchState prefetching{
      prefetch, static_cast<long>(std::bit_floor(burst_period)),
      std::bit_cast<std::uintptr_t>(args.upcoming.empty() ? args.b.data : args.upcoming.data()),
      std::min(PrefetchQueue::line_bytes, ceil_div(args.upcoming.size_bytes(), steps))};
  for (long column = 0; column < args.size.columns; column += block_columns) {
    const long vectors = std::min<long>(block_vectors, (args.size.columns - column) / lanes);
    const auto kernel = [&](long rows) {
      return kernels[static_cast<int>(args.type)][(rows - 1) * block_vectors + vectors - 1];
    };
    if (taller_rows.size > 0) kernel(height + 1)(args, taller_rows, column, prefetching);
    kernel(height)(args, rest, column, prefetching);
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(multiply_tile);

void gemm(const Gemm& args, PrefetchQueue& prefetch) { HWY_DYNAMIC_DISPATCH(multiply_tile)(args, prefetch); }

}  // namespace trainer::cpu
#endif

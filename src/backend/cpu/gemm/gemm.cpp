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

constexpr int block_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;

/// A block of C stays in registers, of which it takes three quarters. The fast inner product leaves half for
/// its operands. One step of a block takes `step_elements` of the packed depth, which hold `step_values`.
template <GemmMethod Method>
struct Blocking {
  static constexpr bool is_fast = Method == GemmMethod::fast_inner_product;
  static constexpr int rows = is_fast ? 4 : 6;
  /// A block that is one vector wide needs more rows to hide the latency of its sums.
  static constexpr int narrow_rows = is_fast || lanes < cache_line_floats ? rows : 12;
  static constexpr long step_elements = is_fast ? inner_product_group : 1;
  static constexpr long step_values =
      Method == GemmMethod::bf16 || Method == GemmMethod::int16 ? 2 : step_elements;
  static constexpr long min_burst_period = 4 / step_elements;
  static constexpr long upcoming_lines_per_step = is_fast ? 2 : 1;
};

template <GemmMethod Method>
HWY_INLINE Vector multiply_add(const float& a, Vector b, Vector sum) {
  if constexpr (Method == GemmMethod::bf16) {
    Vector rest = hn::Zero(floats);
    sum = hn::ReorderWidenMulAccumulate(floats, hn::BitCast(bf16_pairs, splat(a)), hn::BitCast(bf16_pairs, b),
                                        sum, rest);
    return hn::RearrangeToOddPlusEven(sum, rest);
  }
  if constexpr (Method == GemmMethod::int16) {
#if HWY_TARGET == HWY_AVX3_ZEN4
    // Through the intrinsic's casts GCC keeps two copies of each sum, and so runs out of registers.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(splat(a).raw), "v"(b.raw));
    return sum;
#else
    const auto products =
        hn::WidenMulPairwiseAdd(integers, hn::BitCast(int16_pairs, splat(a)), hn::BitCast(int16_pairs, b));
    return hn::BitCast(floats, hn::Add(hn::BitCast(integers, sum), products));
#endif
  }
#if HWY_TARGET == HWY_AVX3_ZEN4
  // On Zen 4 a separate broadcast would take an adder's turn, but the compiler shares one along each row.
  if constexpr (Method == GemmMethod::fast_inner_product) {
    asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "m"(a));
    return sum;
  }
#endif
  return hn::MulAdd(splat(a), b, sum);
}

/// Adds the products of one element of the depth.
template <GemmMethod Method, int Rows, int Vectors>
HWY_INLINE void add_products(const float* a, long a_row, const float* b, Vector (&sums)[Rows][Vectors]) {
  Vector b_vectors[Vectors];
  HWY_UNROLL(4)
  for (int v = 0; v < Vectors; ++v) b_vectors[v] = load(b + v * lanes);
  HWY_UNROLL(12)
  for (int r = 0; r < Rows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v)
      sums[r][v] = multiply_add<Method>(a[r * a_row], b_vectors[v], sums[r][v]);
  }
}

/// Adds (a0 + b1) (a1 + b0) for two elements of the depth.
template <int Rows, int Vectors>
HWY_INLINE void add_products_of_sums(const float* a0, const float* a1, long a_row, const float* b0,
                                     const float* b1, Vector (&sums)[Rows][Vectors]) {
  Vector b_first[Vectors], b_second[Vectors];
  HWY_UNROLL(4)
  for (int v = 0; v < Vectors; ++v) {
    b_first[v] = load(b0 + v * lanes);
    b_second[v] = load(b1 + v * lanes);
  }
  HWY_UNROLL(4)
  for (int r = 0; r < Rows; ++r) {
    const Vector a_first = splat(a0[r * a_row]), a_second = splat(a1[r * a_row]);
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = hn::MulAdd(hn::Add(a_first, b_second[v]), hn::Add(a_second, b_first[v]), sums[r][v]);
    }
  }
}

/// The state of the prefetching that a GEMM does between its steps along the depth.
struct PrefetchState {
  PrefetchQueue& queue;
  long burst_period = 1;        ///< Steps between two bursts of the queue; a power of two.
  std::uintptr_t upcoming = 0;  ///< The next address to prefetch in Gemm::upcoming.
  long upcoming_stride = 0;     ///< Bytes by which that address advances after each prefetch.
};

/// A stride that is known to be 1 frees the registers that would hold its multiples.
enum class UnitStride { unknown, row, depth };

template <GemmMethod Method, UnitStride Unit, int Rows, int Vectors>
HWY_INLINE void micro_kernel(const Gemm& args, const float* a, const float* b, float* c,
                             PrefetchState& prefetching) {
  using Block = Blocking<Method>;
  const long a_row = Unit == UnitStride::row ? 1 : args.a.row_stride;
  const long a_step = Unit == UnitStride::depth ? 1 : args.a.depth_stride;
  const long b_step = args.b.stride, c_row = args.c.stride;
  Vector sums[Rows][Vectors];
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = hn::Zero(floats);
    // C may have left the cache, because Winograd's planes together do not fit in it.
    if (i % Vectors * lanes % cache_line_floats == 0) {
      __builtin_prefetch(c + i / Vectors * c_row + i % Vectors * lanes, 1);
    }
  }

  for (long remaining = ceil_div(args.depth, Block::step_values); remaining > 0;
       a += Block::step_elements * a_step, b += Block::step_elements * b_step) {
    if ((--remaining & (prefetching.burst_period - 1)) == 0) prefetching.queue.fetch_burst();
    for (long line = 0; line < Block::upcoming_lines_per_step; ++line) {
      PrefetchQueue::fetch_line(std::bit_cast<const std::byte*>(prefetching.upcoming));
      prefetching.upcoming += prefetching.upcoming_stride;
    }
    if constexpr (Block::is_fast) {
      add_products_of_sums(a, a + a_step, a_row, b, b + b_step, sums);
      add_products<Method>(a + 2 * a_step, a_row, b + 2 * b_step, sums);
      add_products<Method>(a + 3 * a_step, a_row, b + 3 * b_step, sums);
    } else {
      add_products<Method>(a, a_row, b, sums);
    }
  }

  const bool adds = args.adds;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    const long r = i / Vectors, column = i % Vectors * lanes;
    float* const target = c + r * c_row + column;
    Vector sum = sums[r][i % Vectors];
    if constexpr (Block::is_fast) {
      // The operands now point at the sums of their own products, which their scales follow.
      sum = hn::Sub(hn::Sub(sum, splat(a[r * a_row])), load(b + column));
      sum = hn::Mul(hn::Mul(sum, splat(a[r * a_row + a_step])), load(b + b_step + column));
    }
    if constexpr (Method == GemmMethod::int16) {
      // Left to itself, the compiler fuses this addition for some rows only, which then round differently.
      sum = hn::Mul(hn::ConvertTo(floats, hn::BitCast(integers, sum)), splat(a[r * a_row]));
      sums[r][i % Vectors] = hn::MulAdd(sum, load(b + column), adds ? load(target) : hn::Zero(floats));
    } else {
      sums[r][i % Vectors] = adds ? hn::Add(sum, load(target)) : sum;
    }
  }
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    store(sums[i / Vectors][i % Vectors], c + i / Vectors * c_row + i % Vectors * lanes);
  }
}

/// Covers all blocks of `rows` in one call, because an indirect call per block would slow shallow GEMMs down.
template <GemmMethod Method, UnitStride Unit, int Rows, int Vectors>
void multiply_strip(const Gemm& shared_args, Interval rows, long column, PrefetchState& shared_prefetching) {
  // The compiler knows that no store to C can change these copies.
  const Gemm args = shared_args;
  PrefetchState prefetching = shared_prefetching;
  for (long row = rows.begin; row < rows.end(); row += Rows) {
    micro_kernel<Method, Unit, Rows, Vectors>(args, args.a.data + row * args.a.row_stride,
                                              args.b.data + column, args.c[row] + column, prefetching);
  }
  shared_prefetching.upcoming = prefetching.upcoming;
}

/// The kernel for r rows and v vectors is at (r - 1) * Width + v - 1.
template <GemmMethod Method, UnitStride Unit, int Width, int... Index>
constexpr auto strip_kernels(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_strip<Method, Unit, Index / Width + 1, Index % Width + 1>...};
}

template <GemmMethod Method, UnitStride Unit, int Height, int Width>
void multiply_in_blocks(const Gemm& args, PrefetchQueue& prefetch) {
  using Block = Blocking<Method>;
  static constexpr std::array kernels =
      strip_kernels<Method, Unit, Width>(std::make_integer_sequence<int, Height * Width>());
  constexpr long block_columns = Width * lanes;

  // The blocks have nearly equal heights, because one of only a row or two would be bound by FMA latency.
  const long blocks = ceil_div(args.size.rows, Height), height = args.size.rows / blocks;
  const Interval taller_rows{0, args.size.rows % blocks * (height + 1)},
      rest{taller_rows.size, args.size.rows - taller_rows.size};
  const long steps =
      blocks * ceil_div(args.size.columns, block_columns) * ceil_div(args.depth, Block::step_values);
  const std::size_t burst_period =
      std::max(Block::min_burst_period,
               prefetch.multiplications_per_burst() / (Height * block_columns * Block::step_values));
  // If no operand is upcoming, the prefetch stays on a line of B, which is needed anyway.
  PrefetchState prefetching{
      prefetch, static_cast<long>(std::bit_floor(burst_period)),
      std::bit_cast<std::uintptr_t>(args.upcoming.empty() ? args.b.data : args.upcoming.data()),
      std::min(PrefetchQueue::line_bytes,
               ceil_div(args.upcoming.size_bytes(), steps * Block::upcoming_lines_per_step))};
  for (long column = 0; column < args.size.columns; column += block_columns) {
    const long vectors = std::min<long>(Width, (args.size.columns - column) / lanes);
    const auto kernel = [&](long rows) { return kernels[(rows - 1) * Width + vectors - 1]; };
    if (taller_rows.size > 0) kernel(height + 1)(args, taller_rows, column, prefetching);
    kernel(height)(args, rest, column, prefetching);
  }
}

template <GemmMethod Method, UnitStride Unit = UnitStride::unknown>
void multiply_by(const Gemm& args, PrefetchQueue& prefetch) {
  using Block = Blocking<Method>;
  if (args.size.columns == lanes)
    return multiply_in_blocks<Method, Unit, Block::narrow_rows, 1>(args, prefetch);
  multiply_in_blocks<Method, Unit, Block::rows, block_vectors>(args, prefetch);
}

void multiply_tile(const Gemm& args, PrefetchQueue& prefetch) {
  switch (args.method) {
    case GemmMethod::fp32:
      return multiply_by<GemmMethod::fp32>(args, prefetch);
    case GemmMethod::bf16:
      return multiply_by<GemmMethod::bf16>(args, prefetch);
    case GemmMethod::int16:
      return multiply_by<GemmMethod::int16>(args, prefetch);
    case GemmMethod::fast_inner_product:
      return args.a.depth_stride == 1
                 ? multiply_by<GemmMethod::fast_inner_product, UnitStride::depth>(args, prefetch)
                 : multiply_by<GemmMethod::fast_inner_product, UnitStride::row>(args, prefetch);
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

#include "backend/cpu/product.hpp"

#include <bit>
#include <cstdint>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

// The block of C that stays in registers: 24 of 32, or 12 of 16.
constexpr int block_rows = 6;
constexpr int block_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;
constexpr long shortest_pause = 4;

constexpr hn::Repartition<Bf16, Floats> pairs;

template <Type Kind>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (Kind == Type::fp32) {
    return hn::MulAdd(a, b, sum);
  } else {
    Vector rest = hn::Zero(floats);
    sum = hn::ReorderWidenMulAccumulate(floats, hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum, rest);
    return hn::RearrangeToOddPlusEven(sum, rest);
  }
}

/// What a product fetches between its steps along the depth.
struct Fetching {
  Prefetch& list;
  long pause = 1;  ///< Steps from one run of the list to the next: a power of two
  std::uintptr_t upcoming = 0;
  long pace = 0;  ///< Bytes of that a step
};

template <Type Kind, int Rows, int Vectors>
HWY_INLINE void multiply_block(const Product& product, const float* a, const float* b, float* c,
                               Fetching& fetching) {
  const long a_row = product.a.row_stride, a_step = product.a.depth_stride, b_step = product.b.stride;
  const long c_row = product.c.stride;
  Vector sums[Rows][Vectors];
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = hn::Zero(floats);
    // Winograd's planes together outgrow the cache.
    if (i % Vectors * lanes % line_floats == 0)
      __builtin_prefetch(c + i / Vectors * c_row + i % Vectors * lanes, 1);
  }

  for (long left = product.depth; left > 0; a += a_step, b += b_step, fetching.upcoming += fetching.pace) {
    if ((--left & (fetching.pause - 1)) == 0) fetching.list.fetch_one();
    Prefetch::fetch_line(std::bit_cast<const std::byte*>(fetching.upcoming));
    Vector across[Vectors];
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) across[v] = load(b + v * lanes);
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      const Vector down = splat(a[r * a_row]);
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) sums[r][v] = multiply_add<Kind>(down, across[v], sums[r][v]);
    }
  }

  const bool adds = product.adds;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* const place = c + i / Vectors * c_row + i % Vectors * lanes;
    const Vector sum = sums[i / Vectors][i % Vectors];
    store(adds ? hn::Add(sum, load(place)) : sum, place);
  }
}

/// Goes down the blocks of `rows` in one call, since an indirect one costs a block of little depth dearly.
template <Type Kind, int Rows, int Vectors>
void multiply_strip(const Product& shared, Span rows, long column, Fetching& progress) {
  // Copies, which no store to C can change.
  const Product product = shared;
  Fetching fetching = progress;
  for (long row = rows.begin; row < rows.end(); row += Rows) {
    multiply_block<Kind, Rows, Vectors>(product, product.a.data + row * product.a.row_stride,
                                        product.b.data + column, product.c[row] + column, fetching);
  }
  progress.upcoming = fetching.upcoming;
}

/// The kernel for r rows and v vectors is at (r - 1) * block_vectors + v - 1.
template <Type Kind, int... Index>
constexpr auto every_strip(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_strip<Kind, Index / block_vectors + 1, Index % block_vectors + 1>...};
}

void multiply_tile(const Product& product, Prefetch& prefetch) {
  constexpr auto indices = std::make_integer_sequence<int, block_rows * block_vectors>();
  static constexpr std::array kernels{every_strip<Type::fp32>(indices), every_strip<Type::bf16>(indices)};
  constexpr long block_columns = block_vectors * lanes;

  // Even blocks, because one of a row or two would wait for its own sums.
  const long blocks = ceil_div(product.size.rows, block_rows), height = product.size.rows / blocks;
  const Span tall{0, product.size.rows % blocks * (height + 1)},
      rest{tall.size, product.size.rows - tall.size};
  const long steps = blocks * ceil_div(product.size.columns, block_columns) * product.depth;
  const std::size_t pause =
      std::max(shortest_pause, prefetch.multiplications_a_run() / (block_rows * block_columns));
  // With nothing upcoming, it rests on a line that is there anyway.
  Fetching fetching{
      prefetch, static_cast<long>(std::bit_floor(pause)),
      std::bit_cast<std::uintptr_t>(product.upcoming.empty() ? product.b.data : product.upcoming.data()),
      std::min(Prefetch::line_bytes, ceil_div(product.upcoming.size_bytes(), steps))};
  for (long column = 0; column < product.size.columns; column += block_columns) {
    const long vectors = std::min<long>(block_vectors, (product.size.columns - column) / lanes);
    const auto kernel = [&](long rows) {
      return kernels[static_cast<int>(product.type)][(rows - 1) * block_vectors + vectors - 1];
    };
    if (tall.size > 0) kernel(height + 1)(product, tall, column, fetching);
    kernel(height)(product, rest, column, fetching);
  }
}

void pair_along_rows(Matrix values, Extent size) {
  for (long row = 0; row < size.rows; ++row) {
    auto* const to = reinterpret_cast<Bf16*>(values[row]);
    for (long c = 0; c < size.columns; c += lanes) store(load(values[row] + c), to + c);
  }
}

void pair_down_columns(Matrix values, Extent size) {
  constexpr hn::RebindToUnsigned<Floats> words;
  for (long row = 0; row < size.rows; row += 2) {
    for (long c = 0; c < size.columns; c += lanes) {
      const Vector lower = row + 1 < size.rows ? load(values[row + 1] + c) : hn::Zero(floats);
      const auto low = hn::ShiftRight<16>(hn::BitCast(words, rounded<Bf16>(load(values[row] + c))));
      store(hn::Or(hn::BitCast(floats, low), rounded<Bf16>(lower)), values[row] + c);
    }
  }
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(multiply_tile);
HWY_EXPORT(pair_along_rows);
HWY_EXPORT(pair_down_columns);

void multiply(const Product& product, Prefetch& prefetch) {
  HWY_DYNAMIC_DISPATCH(multiply_tile)(product, prefetch);
}

Matrix deep_rows(Type type, Matrix values, Extent size) {
  if (type == Type::bf16) HWY_DYNAMIC_DISPATCH(pair_along_rows)(values, size);
  return values;
}

Matrix deep_columns(Type type, Matrix values, Extent size) {
  if (type == Type::fp32) return values;
  HWY_DYNAMIC_DISPATCH(pair_down_columns)(values, size);
  return {values.data, 2 * values.stride};
}

}  // namespace trainer::cpu
#endif

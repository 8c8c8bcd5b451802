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
constexpr long steps_between_prefetches = 4;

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

/// Memory to fetch, a few bytes on with each step along the depth.
struct Sweep {
  std::uintptr_t address = 0;
  long pace = 0;
};

template <Type Kind, int Rows, int Vectors>
void multiply_block(const Product& product, const float* a, const float* b, float* c, Prefetch& prefetch,
                    Sweep sweep) {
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

  for (long left = product.depth; left > 0; --left, a += a_step, b += b_step, sweep.address += sweep.pace) {
    if (left % steps_between_prefetches == 0) prefetch.fetch_one();
    Prefetch::fetch_line(std::bit_cast<const std::byte*>(sweep.address));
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

/// The kernel for r rows and v vectors is at (r - 1) * block_vectors + v - 1.
template <Type Kind, int... Index>
constexpr auto every_block(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&multiply_block<Kind, Index / block_vectors + 1, Index % block_vectors + 1>...};
}

void multiply_tile(const Product& product, Prefetch& prefetch) {
  constexpr auto indices = std::make_integer_sequence<int, block_rows * block_vectors>();
  static constexpr std::array kernels{every_block<Type::fp32>(indices), every_block<Type::bf16>(indices)};

  // Even blocks, because one of a row or two would wait for its own sums.
  const long blocks = ceil_div(product.size.rows, block_rows);
  const long short_rows = product.size.rows / blocks, tall_blocks = product.size.rows % blocks;
  const long steps = blocks * ceil_div(product.size.columns, block_vectors * lanes) * product.depth;
  // With nothing to fetch, the sweep rests on a line that is there anyway.
  Sweep sweep{
      std::bit_cast<std::uintptr_t>(product.upcoming.empty() ? product.b.data : product.upcoming.data()),
      std::min(Prefetch::line_bytes, ceil_div(product.upcoming.size_bytes(), steps))};
  for (long column = 0; column < product.size.columns; column += block_vectors * lanes) {
    const long vectors = std::min<long>(block_vectors, (product.size.columns - column) / lanes);
    for (long block = 0, row = 0; block < blocks; ++block) {
      const long rows = short_rows + (block < tall_blocks ? 1 : 0);
      const auto kernel = kernels[static_cast<int>(product.type)][(rows - 1) * block_vectors + vectors - 1];
      kernel(product, product.a.data + row * product.a.row_stride, product.b.data + column,
             product.c[row] + column, prefetch, sweep);
      sweep.address += sweep.pace * product.depth;
      row += rows;
    }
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

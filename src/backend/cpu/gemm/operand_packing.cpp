#include "backend/cpu/gemm/operand_packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm/operand_packing.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<Floats> words;

void pair_along_rows(Matrix from, Extent size, Matrix to) {
  for (long row = 0; row < size.rows; ++row) {
    const float* const values = from[row];
    auto* const pairs = reinterpret_cast<Bf16*>(to[row]);
    long c = 0;
    for (; c + 2 * lanes <= size.columns; c += 2 * lanes) {
      hn::StoreU(hn::OrderedDemote2To(bf16_pairs, load(values + c), load(values + c + lanes)), bf16_pairs,
                 pairs + c);
    }
    for (; c < size.columns; c += lanes) store(load(values + c), pairs + c);
  }
}

void pair_down_columns(Matrix from, Extent size, Matrix to) {
  for (long row = 0; row < size.rows; row += 2) {
    for (long c = 0; c < size.columns; c += lanes) {
      const Vector lower = row + 1 < size.rows ? load(from[row + 1] + c) : hn::Zero(floats);
      const auto low = hn::PromoteTo(words, hn::BitCast(hn::RebindToUnsigned<decltype(bf16s)>(),
                                                        hn::DemoteTo(bf16s, load(from[row] + c))));
      store(hn::Or(hn::BitCast(floats, low), rounded<Bf16>(lower)), to[row / 2] + c);
    }
  }
}

/// A power of two and its reciprocal. Values that are all zero get a scale of zero, so their products are
/// exact.
struct Scale {
  HWY_INLINE explicit Scale(Vector magnitude) {
    constexpr std::uint32_t exponent_bits = 0xFFU << 23, twice_the_bias = 254U << 23;
    const auto exponent = hn::And(hn::BitCast(words, magnitude), hn::Set(words, exponent_bits));
    power = hn::BitCast(floats, exponent);
    reciprocal = hn::BitCast(floats, hn::Sub(hn::Set(words, twice_the_bias), exponent));
  }

  Vector power;
  Vector reciprocal;
};

/// Takes several rows at a time, because the sums of one would wait for each other.
template <int Rows>
HWY_INLINE void balance_row_group(Matrix from, long depth, Matrix to) {
  Vector sums[Rows], reciprocals[Rows], powers[Rows];
  for (Vector& sum : sums) sum = hn::Zero(floats);
  for (long c = 0; c < depth; c += lanes) {
    for (int r = 0; r < Rows; ++r) sums[r] = hn::Add(sums[r], hn::Abs(load(from[r] + c)));
  }
  for (int r = 0; r < Rows; ++r) {
    const Scale scale(hn::Mul(hn::SumOfLanes(floats, sums[r]), splat(1.0F / depth)));
    powers[r] = scale.power;
    reciprocals[r] = scale.reciprocal;
    sums[r] = hn::Zero(floats);
  }
  for (long c = 0; c < depth; c += lanes) {
    for (int r = 0; r < Rows; ++r) {
      const Vector value = hn::Mul(load(from[r] + c), reciprocals[r]);
      store(value, to[r] + c);
      sums[r] = hn::MulAdd(value, hn::Reverse2(floats, value), sums[r]);
    }
  }
  const auto starts_group = hn::RebindMask(
      floats, hn::Eq(hn::And(hn::Iota(words, 0), hn::Set(words, inner_product_group - 1)), hn::Zero(words)));
  const long end = round_up(depth, inner_product_group);
  for (int r = 0; r < Rows; ++r) {
    to[r][end] = hn::ReduceSum(floats, hn::IfThenElseZero(starts_group, sums[r]));
    to[r][end + 1] = hn::GetLane(powers[r]);
  }
}

void balance_rows(Matrix from, Extent size, Matrix to) {
  long row = 0;
  for (; row + 4 <= size.rows; row += 4)
    balance_row_group<4>(from.from(row, 0), size.columns, to.from(row, 0));
  for (; row < size.rows; ++row) balance_row_group<1>(from.from(row, 0), size.columns, to.from(row, 0));
}

template <int Vectors>
HWY_INLINE void balance_column_group(Matrix from, long depth, Matrix to) {
  Vector sums[Vectors], reciprocals[Vectors];
  for (Vector& sum : sums) sum = hn::Zero(floats);
  for (long row = 0; row < depth; ++row) {
    for (int v = 0; v < Vectors; ++v) sums[v] = hn::Add(sums[v], hn::Abs(load(from[row] + v * lanes)));
  }
  const long end = round_up(depth, inner_product_group);
  for (int v = 0; v < Vectors; ++v) {
    const Scale scale(hn::Mul(sums[v], splat(1.0F / depth)));
    store(scale.power, to[end + 1] + v * lanes);
    reciprocals[v] = scale.reciprocal;
    sums[v] = hn::Zero(floats);
  }
  for (long first = 0; first < depth; first += inner_product_group) {
    Vector values[inner_product_group][Vectors];
    HWY_UNROLL(16)
    for (int i = 0; i < inner_product_group * Vectors; ++i) {
      const long row = first + i / Vectors, v = i % Vectors;
      Vector& value = values[i / Vectors][v];
      value = row < depth ? hn::Mul(load(from[row] + v * lanes), reciprocals[v]) : hn::Zero(floats);
      store(value, to[row] + v * lanes);
    }
    for (int v = 0; v < Vectors; ++v) sums[v] = hn::MulAdd(values[0][v], values[1][v], sums[v]);
  }
  for (int v = 0; v < Vectors; ++v) store(sums[v], to[end] + v * lanes);
}

void balance_columns(Matrix from, Extent size, Matrix to) {
  long c = 0;
  for (; c + 4 * lanes <= size.columns; c += 4 * lanes)
    balance_column_group<4>(from.from(0, c), size.rows, to.from(0, c));
  for (; c < size.columns; c += lanes) balance_column_group<1>(from.from(0, c), size.rows, to.from(0, c));
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(pair_along_rows);
HWY_EXPORT(pair_down_columns);
HWY_EXPORT(balance_rows);
HWY_EXPORT(balance_columns);

Matrix pack_rows(GemmMethod method, Matrix from, Extent size, Matrix to) {
  if (method == GemmMethod::fp32) return from;
  if (method == GemmMethod::bf16) {
    HWY_DYNAMIC_DISPATCH(pair_along_rows)(from, size, to);
  } else {
    HWY_DYNAMIC_DISPATCH(balance_rows)(from, size, to);
  }
  return to;
}

Matrix pack_columns(GemmMethod method, Matrix from, Extent size, Matrix to) {
  if (method == GemmMethod::fp32) return from;
  if (method == GemmMethod::bf16) {
    HWY_DYNAMIC_DISPATCH(pair_down_columns)(from, size, to);
  } else {
    HWY_DYNAMIC_DISPATCH(balance_columns)(from, size, to);
  }
  return to;
}

}  // namespace trainer::cpu
#endif

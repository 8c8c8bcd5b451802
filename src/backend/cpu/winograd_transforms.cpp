#include "backend/cpu/winograd_transforms.hpp"

#include "backend/cpu/winograd_matrices.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Row `row` of T times `x`. Once unrolled, T's zeros and ones cost nothing.
template <const auto& T>
HWY_INLINE Vector dot(int row, const Vector* x) {
  // Starting from a term with a factor of one saves a multiplication.
  int start = -1;
  HWY_UNROLL(7)
  for (int k = 0; k < T.columns; ++k) {
    if (T.at[row][k] == 1 || (start < 0 && T.at[row][k] != 0)) start = k;
  }
  Vector sum = T.at[row][start] == 1 ? x[start] : hn::Mul(splat(T.at[row][start]), x[start]);
  HWY_UNROLL(7)
  for (int k = 0; k < T.columns; ++k) {
    const float factor = T.at[row][k];
    if (k == start || factor == 0) continue;
    sum = factor == 1 ? hn::Add(sum, x[k]) : hn::MulAdd(splat(factor), x[k], sum);
  }
  return sum;
}

/// to = T from T^T, for every column.
template <const auto& T>
void sandwich(ConstMatrix from, long columns, Matrix to) {
  for (long c = 0; c < columns; c += lanes) {
    Vector half[T.rows][T.columns];
    HWY_UNROLL(7)
    for (int j = 0; j < T.columns; ++j) {
      Vector column[T.columns];
      HWY_UNROLL(7)
      for (int k = 0; k < T.columns; ++k) column[k] = load(from.data + (k * T.columns + j) * from.stride + c);
      HWY_UNROLL(7)
      for (int i = 0; i < T.rows; ++i) half[i][j] = dot<T>(i, column);
    }
    HWY_UNROLL(7)
    for (int i = 0; i < T.rows; ++i) {
      HWY_UNROLL(7)
      for (int j = 0; j < T.rows; ++j) store(dot<T>(j, half[i]), to[i * T.rows + j] + c);
    }
  }
}

/// In the order of Transform.
template <int Side, typename M = winograd::Matrices<Side>>
constexpr std::array sandwiches{&sandwich<M::bt>, &sandwich<M::a>, &sandwich<M::g>, &sandwich<M::at>,
                                &sandwich<M::gt>};

void transform_square(Transform which, long side, ConstMatrix from, long columns, Matrix to) {
  const auto& kernels = side == 5 ? sandwiches<5> : side == 4 ? sandwiches<4> : sandwiches<2>;
  kernels[static_cast<int>(which)](from, columns, to);
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(transform_square);

void transform(Transform which, long side, ConstMatrix from, long columns, Matrix to) {
  HWY_DYNAMIC_DISPATCH(transform_square)(which, side, from, columns, to);
}

}  // namespace trainer::cpu
#endif

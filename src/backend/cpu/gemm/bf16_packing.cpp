#include "backend/cpu/gemm/bf16_packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm/bf16_packing.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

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

HWY_EXPORT(pair_along_rows);
HWY_EXPORT(pair_down_columns);

Matrix pack_bf16_rows(ElementType type, Matrix values, Extent size) {
  if (type == ElementType::bf16) HWY_DYNAMIC_DISPATCH(pair_along_rows)(values, size);
  return values;
}

Matrix pack_bf16_columns(ElementType type, Matrix values, Extent size) {
  if (type == ElementType::fp32) return values;
  HWY_DYNAMIC_DISPATCH(pair_down_columns)(values, size);
  return {values.data, 2 * values.stride};
}

}  // namespace trainer::cpu
#endif

#include "backend/cpu/blend.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/blend.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void blend_as(const Blend::Formula& formula, Pixels pixels, Span columns, Matrix to) {
  const TermView<Element> first(formula.first, columns.begin), second(formula.second, columns.begin);
  auto* const kept = formula.kept.column<Element>(columns.begin);
  const bool bypass = formula.kept.bypasses_cache;
  const long channels = formula.first.tensor.channels;
  const Vector floor = splat(formula.relu ? 0 : -INFINITY);
  for (long row = 0; row < std::ssize(pixels); ++row) {
    float* const values = to[row];
    if (pixels[row] == no_pixel) {
      for (long c = 0; c < columns.size; c += lanes) store(hn::Zero(floats), values + c);
      continue;
    }
    const long offset = pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      Vector value = second ? hn::Add(first.at(offset, c), second.at(offset, c)) : first.at(offset, c);
      // Unlike a maximum, this lets a NaN through, so that the loss shows it.
      value = hn::IfThenElse(hn::Lt(value, floor), floor, value);
      if (kept != nullptr) store(value, kept + offset + c, bypass);
      store(rounded<Element>(value), values + c);
    }
  }
}

void blend(const Blend::Formula& formula, Pixels pixels, Span columns, Matrix to) {
  (formula.first.tensor.type == Type::bf16 ? blend_as<Bf16> : blend_as<float>)(formula, pixels, columns, to);
  if (formula.kept.bypasses_cache) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(blend);

void Blend::read(Pixels pixels, Span columns, Matrix to, Visit visit) const {
  Formula formula = formula_;
  if (visit == Visit::again) formula.kept = {};
  HWY_DYNAMIC_DISPATCH(blend)(formula, pixels, columns, to);
}

void Blend::prefetch(Pixels pixels, Span columns, Prefetch& list) const {
  list.add(formula_.first.tensor, pixels, columns);
  list.add(formula_.second.tensor, pixels, columns);
  if (!formula_.kept.bypasses_cache) list.add(formula_.kept, pixels, columns);
}

}  // namespace trainer::cpu
#endif

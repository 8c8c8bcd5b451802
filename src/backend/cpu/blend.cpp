#include "backend/cpu/blend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/blend.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void blend_rows(const Blend::Formula formula, Pixels pixels, Span columns, Matrix to) {
  const bool bypass = formula.kept.bypasses_cache;
  for (long row = 0; row < std::ssize(pixels); ++row) {
    const long pixel = pixels[row];
    float* const values = to[row];
    if (pixel == no_pixel) {
      for (long c = 0; c < columns.size; c += lanes) store(hn::Zero(floats), values + c);
      continue;
    }
    const TermRow<Element> first(formula.first, pixel, columns.begin);
    const TermRow<Element> second(formula.second, pixel, columns.begin);
    auto* const kept =
        reinterpret_cast<Element*>(formula.kept ? formula.kept.at(pixel, columns.begin) : nullptr);
    for (long c = 0; c < columns.size; c += lanes) {
      Vector value = second ? hn::Add(first[c], second[c]) : first[c];
      // Unlike a maximum, this lets a NaN through, so that the loss shows it.
      if (formula.relu) value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(floats)), value);
      store(rounded<Element>(value), values + c);
      if (kept != nullptr) store(value, kept + c, bypass);
    }
  }
  if (bypass) hwy::FlushStream();
}

void blend(const Blend::Formula& formula, Pixels pixels, Span columns, Matrix to) {
  (formula.first.tensor.type == Type::bf16 ? blend_rows<Bf16> : blend_rows<float>)(formula, pixels, columns,
                                                                                   to);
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

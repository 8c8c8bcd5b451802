#include "backend/cpu/blend.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/blend.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element, int Width>
struct BlendStrip {
  static void run(long column, Matrix to, const Blend::Formula& formula, const Pixels& all_pixels) {
    const TermStrip<Element, Width> first(formula.first, column), second(formula.second, column);
    auto* const kept = formula.kept.column<Element>(column);
    const bool has_second = static_cast<bool>(formula.second.tensor), bypass = formula.kept.bypasses_cache;
    const long channels = formula.first.tensor.channels;
    const Vector floor = splat(formula.relu ? 0 : -INFINITY);
    float* values = to.data;
    for (const long pixel : all_pixels) {
      const long offset = pixel * channels;
      HWY_UNROLL(4)
      for (int v = 0; v < Width; ++v) {
        Vector value = hn::Zero(floats);
        if (pixel != no_pixel) {
          value = has_second ? hn::Add(first.at(offset, v), second.at(offset, v)) : first.at(offset, v);
          // Unlike a maximum, this lets a NaN through, so that the loss shows it.
          value = hn::IfThenElse(hn::Lt(value, floor), floor, value);
          if (kept != nullptr) store(value, kept + offset + v * lanes, bypass);
        }
        store(rounded<Element>(value), values + v * lanes);
      }
      values += to.stride;
    }
  }
};

void blend(const Blend::Formula& formula, Pixels pixels, Span columns, Matrix to) {
  for_strips<BlendStrip>(formula.first.tensor.type, columns, to, formula, pixels);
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

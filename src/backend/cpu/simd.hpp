// Shared by the files that Highway compiles once for each instruction set; hence the toggling guard.
#if defined(TRAINER_CPU_SIMD) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINER_CPU_SIMD
#undef TRAINER_CPU_SIMD
#else
#define TRAINER_CPU_SIMD
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backend/cpu/streams.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Bf16 = hwy::bfloat16_t;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr long lanes = hn::MaxLanes(floats);
/// As many as a Vector has floats.
inline constexpr hn::Rebind<Bf16, Floats> halves;

HWY_INLINE Vector load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE Vector load(const Bf16* from) { return hn::PromoteTo(floats, hn::LoadU(halves, from)); }
HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, floats, to); }
HWY_INLINE void store(Vector value, Bf16* to) { hn::StoreU(hn::DemoteTo(halves, value), halves, to); }

/// Follow the last with hwy::FlushStream().
HWY_INLINE void store(Vector value, float* to, bool bypass_cache) {
  bypass_cache ? hn::Stream(value, floats, to) : store(value, to);
}
HWY_INLINE void store(Vector value, Bf16* to, bool bypass_cache) {
  if constexpr (lanes >= 8) {
    if (bypass_cache) return hn::Stream(hn::DemoteTo(halves, value), halves, to);
  }
  store(value, to);
}

/// What `value` would be after a trip through memory.
template <typename Element>
HWY_INLINE Vector rounded(Vector value) {
  if constexpr (std::is_same_v<Element, Bf16>) return hn::PromoteTo(floats, hn::DemoteTo(halves, value));
  return value;
}

/// `Width` vectors of a Term's columns, whose factors stay in registers from row to row.
template <typename Element, int Width>
class TermStrip {
 public:
  HWY_INLINE TermStrip(const Term& term, long column) : values_(term.tensor.column<Element>(column)) {
    for (int v = 0; v < Width; ++v) {
      gain_[v] = term.gain != nullptr ? load(term.gain + column + v * lanes) : splat(1);
      shift_[v] = term.gain != nullptr ? load(term.shift + column + v * lanes) : splat(0);
    }
  }

  /// Of the row that starts `offset` elements into the tensor.
  HWY_INLINE Vector at(long offset, int v) const {
    return hn::MulAdd(load(values_ + offset + v * lanes), gain_[v], shift_[v]);
  }

 private:
  const Element* values_;
  Vector gain_[Width];
  Vector shift_[Width];
};

/// Calls Strip<Element, Width>::run(first column, matrix from that column on, arguments...) over all columns.
template <template <typename, int> typename Strip>
HWY_INLINE void for_strips(Type type, Span columns, Matrix matrix, const auto&... arguments) {
  constexpr int widest = lanes < 16 ? 2 : 4;
  for (long c = 0; c < columns.size;) {
    const bool wide = c + widest * lanes <= columns.size;
    const auto run = type == Type::bf16 ? (wide ? Strip<Bf16, widest>::run : Strip<Bf16, 1>::run)
                                        : (wide ? Strip<float, widest>::run : Strip<float, 1>::run);
    run(columns.begin + c, matrix.from(0, c), arguments...);
    c += (wide ? widest : 1) * lanes;
  }
}

}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

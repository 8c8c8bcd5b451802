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

/// A Term from one column on. Read it along its rows, as it lies in memory: going down a few columns at a
/// time would keep their factors in registers, but leaves a core waiting for every line that has left its
/// cache.
template <typename Element>
class TermView {
 public:
  HWY_INLINE TermView(const Term& term, long column)
      : values_(term.tensor.column<Element>(column)),
        gain_(term.gain != nullptr ? term.gain + column : nullptr),
        shift_(term.gain != nullptr ? term.shift + column : nullptr) {}

  explicit operator bool() const { return values_ != nullptr; }

  /// In the row that starts `offset` elements into the tensor.
  HWY_INLINE Vector at(long offset, long column) const {
    const Vector value = load(values_ + offset + column);
    return gain_ != nullptr ? hn::MulAdd(value, load(gain_ + column), load(shift_ + column)) : value;
  }

 private:
  const Element* values_;
  const float* gain_;
  const float* shift_;
};

}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

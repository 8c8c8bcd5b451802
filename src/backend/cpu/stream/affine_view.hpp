// The guard toggles so that Highway includes this header once for each instruction set.
#if defined(TRAINER_CPU_AFFINE_VIEW) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINER_CPU_AFFINE_VIEW
#undef TRAINER_CPU_AFFINE_VIEW
#else
#define TRAINER_CPU_AFFINE_VIEW
#endif

#include "backend/cpu/runtime/simd.hpp"
#include "backend/cpu/stream/source_sink.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {

/// Loads vectors of an AffineTensor, starting at one column. Read it row by row, as it lies in memory. Going
/// down a few columns at a time would keep their factors in registers, but would stall on every cache miss.
template <typename Element>
class AffineView {
 public:
  HWY_INLINE AffineView(const AffineTensor& term, long column)
      : values_(term.tensor.column<Element>(column)),
        scale_(term.scale != nullptr ? term.scale + column : nullptr),
        shift_(term.scale != nullptr ? term.shift + column : nullptr) {}

  explicit operator bool() const { return values_ != nullptr; }

  /// Loads from the row that starts `offset` elements into the tensor.
  HWY_INLINE Vector at(long offset, long column) const {
    const Vector value = load(values_ + offset + column);
    return scale_ != nullptr ? hn::MulAdd(value, load(scale_ + column), load(shift_ + column)) : value;
  }

 private:
  const Element* values_;
  const float* scale_;
  const float* shift_;
};

}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

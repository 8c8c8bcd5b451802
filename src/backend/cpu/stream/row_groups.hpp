// Sources and Sinks go through a tile a few rows at a time, which then share the loads of each channel's
// factors and sums. Going down whole columns would keep those in registers, but would stall on every cache
// miss.
//
// The guard toggles so that Highway includes this header once for each instruction set.
#if defined(TRAINER_CPU_ROW_GROUPS) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINER_CPU_ROW_GROUPS
#undef TRAINER_CPU_ROW_GROUPS
#else
#define TRAINER_CPU_ROW_GROUPS
#endif

#include <array>

#include "backend/cpu/runtime/simd.hpp"
#include "backend/cpu/stream/source_sink.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {

/// One pixel's row of the matrix, and the number of elements before that pixel in a tensor.
struct PixelRow {
  float* values = nullptr;
  long offset = 0;
};

/// Calls work(rows), with an array of PixelRows, until it has covered all pixels inside the image.
template <typename Work>
HWY_INLINE void for_each_row_group(PixelIndices pixels, long channels, Matrix matrix, const Work& work) {
  std::array<PixelRow, 4> group;
  std::size_t filled = 0;
  for (long row = 0; row < std::ssize(pixels); ++row) {
    if (pixels[row] == no_pixel) continue;
    group[filled++] = {matrix[row], pixels[row] * channels};
    if (filled < group.size()) continue;
    work(group);
    filled = 0;
  }
  for (std::size_t i = 0; i < filled; ++i) work(std::array{group[i]});
}

/// One vector of an AffineTensor's channels.
template <typename Element>
class AffineColumn {
 public:
  HWY_INLINE AffineColumn(const AffineTensor& term, long channel)
      : values_(term.tensor.column<Element>(channel)),
        scale_(term.scale != nullptr ? load(term.scale + channel) : splat(1)),
        shift_(term.scale != nullptr ? load(term.shift + channel) : splat(0)) {}

  explicit operator bool() const { return values_ != nullptr; }
  HWY_INLINE Vector at(const PixelRow& row) const {
    return hn::MulAdd(load(values_ + row.offset), scale_, shift_);
  }

 private:
  const Element* values_;
  Vector scale_;
  Vector shift_;
};

/// Unlike a maximum, this comparison lets a NaN through, so that the loss shows it.
HWY_INLINE Vector rectified(Vector value) {
  return hn::IfThenZeroElse(hn::Lt(value, hn::Zero(floats)), value);
}

/// Holds two fp32 sums for each column of a tile. A tile has few enough rows for fp32 to be accurate.
struct ColumnSums {
  static constexpr long max_columns = 512;

  explicit ColumnSums(long columns) {
    for (long c = 0; c < columns; c += lanes) {
      store(hn::Zero(floats), &terms[c]);
      store(hn::Zero(floats), &products[c]);
    }
  }

  HWY_ALIGN std::array<float, max_columns> terms;
  HWY_ALIGN std::array<float, max_columns> products;
};

}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

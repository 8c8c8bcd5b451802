#include "backend/cpu/stream/fused_output.hpp"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/fused_output.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/affine_view.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Holds two fp32 sums for each column of a tile. A tile has few enough rows for fp32 to be accurate.
class ColumnSums {
 public:
  static constexpr long max_columns = 512;

  explicit ColumnSums(long columns) : columns_(columns) {
    for (long c = 0; c < columns; c += lanes) {
      store(hn::Zero(floats), &terms_[c]);
      store(hn::Zero(floats), &products_[c]);
    }
  }

  HWY_INLINE void add(long column, Vector term, Vector factor) {
    store(hn::Add(load(&terms_[column]), term), &terms_[column]);
    store(hn::MulAdd(term, factor, load(&products_[column])), &products_[column]);
  }

  void add_to(double* terms, double* products) const {
#pragma omp simd
    for (long c = 0; c < columns_; ++c) {
      terms[c] += terms_[c];
      products[c] += products_[c];
    }
  }

  /// This overload is for sums of `rows` deviations from `origin`, and of their squares. It converts them to
  /// sums of the values themselves, which needs double precision.
  void add_to(double* values, double* squares, const float* origin, double rows) const {
#pragma omp simd
    for (long c = 0; c < columns_; ++c) {
      const double offset = origin[c], sum = terms_[c];
      values[c] += sum + rows * offset;
      squares[c] += products_[c] + offset * (2 * sum + rows * offset);
    }
  }

 private:
  HWY_ALIGN std::array<float, max_columns> terms_;
  HWY_ALIGN std::array<float, max_columns> products_;
  long columns_;
};

template <typename Element>
void store_result(const FusedOutput::Epilogue& epilogue, PixelIndices pixels, Interval columns, Matrix from,
                  double* partial_sums) {
  auto* const target = epilogue.target.column<Element>(columns.begin);
  const long channels = epilogue.target.channels;
  const bool adds = epilogue.accumulate != FusedOutput::Accumulate::no;
  const bool bypass = epilogue.target.bypasses_cache && !adds;
  // Summing deviations from the first row keeps a large mean from swamping the variance.
  const float* const origin = from[0];
  ColumnSums sums(columns.size);
  long rows = 0;
  for (long row = 0; row < std::ssize(pixels); ++row) {
    if (pixels[row] == no_pixel) continue;
    ++rows;
    const float* const values = from[row];
    Element* const target_row = target + pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      const Vector value = adds ? hn::Add(load(values + c), load(target_row + c)) : load(values + c);
      store(value, target_row + c, bypass);
      const Vector deviation = hn::Sub(rounded<Element>(value), load(origin + c));
      sums.add(c, deviation, deviation);
    }
  }
  if (partial_sums != nullptr) {
    sums.add_to(partial_sums + columns.begin, partial_sums + channels + columns.begin, origin, rows);
  }
}

template <typename Element>
void store_gradient(const FusedOutput::Epilogue& epilogue, PixelIndices pixels, Interval columns, Matrix from,
                    double* partial_sums) {
  auto* const target = epilogue.target.column<Element>(columns.begin);
  const long channels = epilogue.target.channels;
  const bool adds = epilogue.accumulate != FusedOutput::Accumulate::no;
  const bool bypass = epilogue.target.bypasses_cache && !adds;
  const bool earlier_is_summed = epilogue.accumulate == FusedOutput::Accumulate::onto_summed;
  const AffineView<Element> relu_mask(epilogue.relu_mask, columns.begin),
      standardized(epilogue.standardized, columns.begin);
  ColumnSums sums(columns.size);
  for (long row = 0; row < std::ssize(pixels); ++row) {
    if (pixels[row] == no_pixel) continue;
    const float* const values = from[row];
    const long offset = pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      const Vector earlier = adds ? load(target + offset + c) : hn::Zero(floats);
      Vector value = hn::Add(load(values + c), earlier);
      if (relu_mask) value = hn::IfThenElseZero(hn::Gt(relu_mask.at(offset, c), hn::Zero(floats)), value);
      store(value, target + offset + c, bypass);
      value = rounded<Element>(value);
      sums.add(c, earlier_is_summed ? hn::Sub(value, earlier) : value, standardized.at(offset, c));
    }
  }
  sums.add_to(partial_sums + columns.begin, partial_sums + channels + columns.begin);
}

void store_tile(const FusedOutput::Epilogue& epilogue, PixelIndices pixels, Interval columns, Matrix from,
                double* partial_sums) {
  const bool is_bf16 = epilogue.target.type == ElementType::bf16;
  const auto kernel = epilogue.standardized.tensor ? (is_bf16 ? store_gradient<Bf16> : store_gradient<float>)
                                                   : (is_bf16 ? store_result<Bf16> : store_result<float>);
  for (long c = 0; c < columns.size; c += ColumnSums::max_columns) {
    kernel(epilogue, pixels, {columns.begin + c, std::min(ColumnSums::max_columns, columns.size - c)},
           from.from(0, c), partial_sums);
  }
  if (epilogue.target.bypasses_cache) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(store_tile);

void FusedOutput::write(PixelIndices pixels, Interval columns, Matrix from, long slot) const {
  double* const partial_sums = epilogue_.sums != nullptr ? epilogue_.sums->slot_data(slot) : nullptr;
  HWY_DYNAMIC_DISPATCH(store_tile)(epilogue_, pixels, columns, from, partial_sums);
}

void FusedOutput::prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const {
  if (epilogue_.accumulate != Accumulate::no || !epilogue_.target.bypasses_cache) {
    queue.add(epilogue_.target, pixels, columns);
  }
  queue.add(epilogue_.standardized.tensor, pixels, columns);
  if (epilogue_.relu_mask.tensor.data != epilogue_.standardized.tensor.data) {
    queue.add(epilogue_.relu_mask.tensor, pixels, columns);
  }
}

}  // namespace trainer::cpu
#endif

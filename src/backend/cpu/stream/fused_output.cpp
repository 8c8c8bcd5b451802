#include "backend/cpu/stream/fused_output.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/fused_output.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/row_groups.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void store_result_as(const Tensor tensor, PixelIndices pixels, Interval columns, Matrix from,
                     double* totals) {
  auto* const target = tensor.column<Element>(columns.begin);
  // Summing deviations from the first row keeps a large mean from swamping the variance.
  const float* const origins = from[0];
  ColumnSums sums(columns.size);
  double count = 0;
  for_each_row_group(pixels, tensor.channels, from, [=, &sums, &count](const auto rows) HWY_ATTR {
    count += rows.size();
    for (long c = 0; c < columns.size; c += lanes) {
      const Vector origin = load(origins + c);
      Vector terms = load(&sums.terms[c]), squares = load(&sums.products[c]);
      HWY_UNROLL(4)
      for (const PixelRow& row : rows) {
        const Vector value = load(row.values + c), deviation = hn::Sub(rounded<Element>(value), origin);
        store(value, target + row.offset + c, tensor.bypasses_cache);
        terms = hn::Add(terms, deviation);
        squares = hn::MulAdd(deviation, deviation, squares);
      }
      store(terms, &sums.terms[c]);
      store(squares, &sums.products[c]);
    }
  });
  if (totals == nullptr) return;

  // Converting them to sums of the values themselves needs double precision.
  double* const values = totals + columns.begin;
  double* const squares = values + tensor.channels;
#pragma omp simd
  for (long c = 0; c < columns.size; ++c) {
    const double origin = origins[c], sum = sums.terms[c];
    values[c] += sum + count * origin;
    squares[c] += sums.products[c] + origin * (2 * sum + count * origin);
  }
}

void store_result(const Tensor& target, PixelIndices pixels, Interval columns, Matrix from, double* totals) {
  const auto kernel = target.type == ElementType::bf16 ? store_result_as<Bf16> : store_result_as<float>;
  for (long c = 0; c < columns.size; c += ColumnSums::max_columns) {
    kernel(target, pixels, {columns.begin + c, std::min(ColumnSums::max_columns, columns.size - c)},
           from.from(0, c), totals);
  }
  if (target.bypasses_cache) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(store_result);

void FusedOutput::write(PixelIndices pixels, Interval columns, Matrix from, long slot) const {
  HWY_DYNAMIC_DISPATCH(store_result)(target_, pixels, columns, from,
                                     sums_ != nullptr ? sums_->slot_data(slot) : nullptr);
}

}  // namespace trainer::cpu
#endif

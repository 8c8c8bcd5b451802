#include "backend/cpu/stream/gradient_output.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/gradient_output.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/row_groups.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void store_gradient_as(const GradientOutput::Epilogue epilogue, PixelIndices pixels, Interval columns,
                       Matrix from, double* totals) {
  auto* const target = epilogue.target.column<Element>(columns.begin);
  const bool adds = epilogue.adds(), bypass = epilogue.bypasses_cache();
  const bool stores = epilogue.store != GradientOutput::Store::nothing;
  const bool earlier_is_summed = epilogue.store == GradientOutput::Store::add_to_summed;
  ColumnSums sums(columns.size);
  for_each_row_group(pixels, epilogue.target.channels, from, [=, &sums](const auto rows) HWY_ATTR {
    for (long c = 0; c < columns.size; c += lanes) {
      const AffineColumn<Element> relu_mask(epilogue.relu_mask, columns.begin + c),
          standardized(epilogue.standardized, columns.begin + c);
      Vector terms = load(&sums.terms[c]), products = load(&sums.products[c]);
      HWY_UNROLL(4)
      for (const PixelRow& row : rows) {
        const Vector earlier = adds ? load(target + row.offset + c) : hn::Zero(floats);
        Vector value = hn::Add(load(row.values + c), earlier);
        if (relu_mask) value = hn::IfThenElseZero(hn::Gt(relu_mask.at(row), hn::Zero(floats)), value);
        if (stores) store(value, target + row.offset + c, bypass);
        value = rounded<Element>(value);
        if (earlier_is_summed) value = hn::Sub(value, earlier);
        terms = hn::Add(terms, value);
        if (standardized) products = hn::MulAdd(value, standardized.at(row), products);
      }
      store(terms, &sums.terms[c]);
      store(products, &sums.products[c]);
    }
  });
  if (totals == nullptr) return;

  double* const terms = totals + columns.begin;
  double* const products = terms + epilogue.target.channels;
#pragma omp simd
  for (long c = 0; c < columns.size; ++c) {
    terms[c] += sums.terms[c];
    products[c] += sums.products[c];
  }
}

void store_gradient(const GradientOutput::Epilogue& epilogue, PixelIndices pixels, Interval columns,
                    Matrix from, double* totals) {
  const auto kernel =
      epilogue.target.type == ElementType::bf16 ? store_gradient_as<Bf16> : store_gradient_as<float>;
  for (long c = 0; c < columns.size; c += ColumnSums::max_columns) {
    kernel(epilogue, pixels, {columns.begin + c, std::min(ColumnSums::max_columns, columns.size - c)},
           from.from(0, c), totals);
  }
  if (epilogue.bypasses_cache()) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(store_gradient);

void GradientOutput::write(PixelIndices pixels, Interval columns, Matrix from, long slot) const {
  double* const totals = epilogue_.sums != nullptr ? epilogue_.sums->slot_data(slot) : nullptr;
  HWY_DYNAMIC_DISPATCH(store_gradient)(epilogue_, pixels, columns, from, totals);
}

}  // namespace trainer::cpu
#endif

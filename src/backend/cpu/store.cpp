#include "backend/cpu/store.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/store.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Two sums for each of a few columns, over few enough rows for fp32 to be accurate.
class ColumnSums {
 public:
  static constexpr long widest = 512;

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

  /// For sums of `rows` deviations from `origin`, and of their squares. Moving them to around zero takes
  /// double precision.
  void add_to(double* values, double* squares, const float* origin, double rows) const {
#pragma omp simd
    for (long c = 0; c < columns_; ++c) {
      const double offset = origin[c], sum = terms_[c];
      values[c] += sum + rows * offset;
      squares[c] += products_[c] + offset * (2 * sum + rows * offset);
    }
  }

 private:
  HWY_ALIGN std::array<float, widest> terms_;
  HWY_ALIGN std::array<float, widest> products_;
  long columns_;
};

template <typename Element>
void store_plain(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  auto* const target = recipe.target.column<Element>(columns.begin);
  const long channels = recipe.target.channels;
  const bool adds = recipe.adds != Store::Adds::no, bypass = recipe.target.bypasses_cache && !adds;
  // Squaring around the first row keeps a large mean from swamping the variance.
  const float* const origin = from[0];
  ColumnSums sums(columns.size);
  long rows = 0;
  for (long row = 0; row < std::ssize(pixels); ++row) {
    if (pixels[row] == no_pixel) continue;
    ++rows;
    const float* const values = from[row];
    Element* const place = target + pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      const Vector value = adds ? hn::Add(load(values + c), load(place + c)) : load(values + c);
      store(value, place + c, bypass);
      const Vector deviation = hn::Sub(rounded<Element>(value), load(origin + c));
      sums.add(c, deviation, deviation);
    }
  }
  if (partials != nullptr)
    sums.add_to(partials + columns.begin, partials + channels + columns.begin, origin, rows);
}

template <typename Element>
void store_gradient(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  auto* const target = recipe.target.column<Element>(columns.begin);
  const long channels = recipe.target.channels;
  const bool adds = recipe.adds != Store::Adds::no, bypass = recipe.target.bypasses_cache && !adds;
  const bool counted = recipe.adds == Store::Adds::to_summed;
  const TermView<Element> gate(recipe.gate, columns.begin), partner(recipe.partner, columns.begin);
  ColumnSums sums(columns.size);
  for (long row = 0; row < std::ssize(pixels); ++row) {
    if (pixels[row] == no_pixel) continue;
    const float* const values = from[row];
    const long offset = pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      const Vector earlier = adds ? load(target + offset + c) : hn::Zero(floats);
      Vector value = hn::Add(load(values + c), earlier);
      if (gate) value = hn::IfThenElseZero(hn::Gt(gate.at(offset, c), hn::Zero(floats)), value);
      store(value, target + offset + c, bypass);
      value = rounded<Element>(value);
      sums.add(c, counted ? hn::Sub(value, earlier) : value, partner.at(offset, c));
    }
  }
  sums.add_to(partials + columns.begin, partials + channels + columns.begin);
}

void store_tile(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  const bool narrow = recipe.target.type == Type::bf16;
  const auto run = recipe.partner.tensor ? (narrow ? store_gradient<Bf16> : store_gradient<float>)
                                         : (narrow ? store_plain<Bf16> : store_plain<float>);
  for (long c = 0; c < columns.size; c += ColumnSums::widest) {
    run(recipe, pixels, {columns.begin + c, std::min(ColumnSums::widest, columns.size - c)}, from.from(0, c),
        partials);
  }
  if (recipe.target.bypasses_cache) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(store_tile);

void Store::write(Pixels pixels, Span columns, Matrix from, long part) const {
  double* const partials = recipe_.sums != nullptr ? recipe_.sums->of(part) : nullptr;
  HWY_DYNAMIC_DISPATCH(store_tile)(recipe_, pixels, columns, from, partials);
}

void Store::prefetch(Pixels pixels, Span columns, Prefetch& list) const {
  if (recipe_.adds != Adds::no || !recipe_.target.bypasses_cache) list.add(recipe_.target, pixels, columns);
  list.add(recipe_.partner.tensor, pixels, columns);
  if (recipe_.gate.tensor.data != recipe_.partner.tensor.data) list.add(recipe_.gate.tensor, pixels, columns);
}

}  // namespace trainer::cpu
#endif

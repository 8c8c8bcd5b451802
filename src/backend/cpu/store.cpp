#include "backend/cpu/store.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/store.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// The columns whose sums stay in registers from row to row.
constexpr int widest_strip = 4;

/// Sums in fp32, over few enough rows for that to be accurate.
struct Sums {
  Vector origin, first, second;

  /// Moves them from around `origin` to around zero, which takes double precision.
  HWY_INLINE void add_to(double* firsts, double* seconds, double rows) const {
    std::array<std::array<float, lanes>, 3> lane;
    store(origin, lane[0].data());
    store(first, lane[1].data());
    store(second, lane[2].data());
    for (long i = 0; i < lanes; ++i) {
      const double offset = lane[0][i], sum = lane[1][i];
      firsts[i] += sum + rows * offset;
      seconds[i] += lane[2][i] + offset * (2 * sum + rows * offset);
    }
  }
};

template <typename Element, int Width>
void store_strip(const Store::Recipe recipe, Pixels pixels, long column, Matrix from, double* partials) {
  const bool squares = partials != nullptr && !recipe.partner.tensor;
  const bool bypass = recipe.target.bypasses_cache && !recipe.adds;
  Sums sums[Width];
  // Squaring around the first row keeps a large mean from swamping the variance.
  for (int v = 0; v < Width; ++v) {
    sums[v] = {squares ? load(from[0] + v * lanes) : hn::Zero(floats), hn::Zero(floats), hn::Zero(floats)};
  }
  long rows = 0;
  for (long row = 0; row < std::ssize(pixels); ++row) {
    const long pixel = pixels[row];
    if (pixel == no_pixel) continue;
    ++rows;
    auto* const target = reinterpret_cast<Element*>(recipe.target.at(pixel, column));
    const TermRow<Element> gate(recipe.gate, pixel, column);
    const TermRow<Element> partner(recipe.partner, pixel, column);
    HWY_UNROLL(4)
    for (int v = 0; v < Width; ++v) {
      const long c = v * lanes;
      Vector value = load(from[row] + c);
      if (recipe.adds) value = hn::Add(value, load(target + c));
      if (gate) value = hn::IfThenElseZero(hn::Gt(gate[c], hn::Zero(floats)), value);
      store(value, target + c, bypass);
      const Vector deviation = hn::Sub(rounded<Element>(value), sums[v].origin);
      sums[v].first = hn::Add(sums[v].first, deviation);
      sums[v].second = hn::MulAdd(deviation, partner ? partner[c] : deviation, sums[v].second);
    }
  }
  for (int v = 0; partials != nullptr && rows > 0 && v < Width; ++v) {
    double* const firsts = partials + column + v * lanes;
    sums[v].add_to(firsts, firsts + recipe.sums->channels(), rows);
  }
}

template <typename Element>
void store_strips(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  long c = 0;
  for (; c + widest_strip * lanes <= columns.size; c += widest_strip * lanes) {
    store_strip<Element, widest_strip>(recipe, pixels, columns.begin + c, from.from(0, c), partials);
  }
  for (; c < columns.size; c += lanes) {
    store_strip<Element, 1>(recipe, pixels, columns.begin + c, from.from(0, c), partials);
  }
}

void store_tile(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  const auto strips = recipe.target.type == Type::bf16 ? store_strips<Bf16> : store_strips<float>;
  strips(recipe, pixels, columns, from, partials);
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
  if (recipe_.adds || !recipe_.target.bypasses_cache) list.add(recipe_.target, pixels, columns);
  list.add(recipe_.partner.tensor, pixels, columns);
  if (recipe_.gate.tensor.data != recipe_.partner.tensor.data) list.add(recipe_.gate.tensor, pixels, columns);
}

}  // namespace trainer::cpu
#endif

#include "backend/cpu/store.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/store.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// Adds sums that were taken in fp32 around `origin`, over few enough rows for that to be accurate. Moving
/// them to around zero takes double precision.
HWY_INLINE void add_sums(Vector origin, Vector first, Vector second, double rows, double* firsts,
                         double* seconds) {
  std::array<std::array<float, lanes>, 3> lane;
  store(origin, lane[0].data());
  store(first, lane[1].data());
  store(second, lane[2].data());
#pragma omp simd
  for (long i = 0; i < lanes; ++i) {
    const double offset = lane[0][i], sum = lane[1][i];
    firsts[i] += sum + rows * offset;
    seconds[i] += lane[2][i] + offset * (2 * sum + rows * offset);
  }
}

template <typename Element, int Width>
struct PlainStrip {
  static void run(long column, Matrix from, const Store::Recipe& recipe, const Pixels& pixels,
                  double* const& partials) {
    auto* const target = recipe.target.column<Element>(column);
    const long channels = recipe.target.channels;
    const bool adds = recipe.adds != Store::Adds::no, bypass = recipe.target.bypasses_cache && !adds;
    // Squaring around the first row keeps a large mean from swamping the variance.
    Vector origin[Width], sum[Width], squares[Width];
    for (int v = 0; v < Width; ++v) {
      origin[v] = load(from.data + v * lanes);
      sum[v] = squares[v] = hn::Zero(floats);
    }
    long rows = 0;
    const float* values = from.data - from.stride;
    for (const long pixel : pixels) {
      values += from.stride;
      if (pixel == no_pixel) continue;
      ++rows;
      HWY_UNROLL(4)
      for (int v = 0; v < Width; ++v) {
        Element* const place = target + pixel * channels + v * lanes;
        const Vector value = adds ? hn::Add(load(values + v * lanes), load(place)) : load(values + v * lanes);
        store(value, place, bypass);
        const Vector deviation = hn::Sub(rounded<Element>(value), origin[v]);
        sum[v] = hn::Add(sum[v], deviation);
        squares[v] = hn::MulAdd(deviation, deviation, squares[v]);
      }
    }
    if (partials == nullptr) return;
    HWY_UNROLL(4)
    for (int v = 0; v < Width; ++v) {
      double* const firsts = partials + column + v * lanes;
      add_sums(origin[v], sum[v], squares[v], rows, firsts, firsts + channels);
    }
  }
};

template <typename Element, int Width>
struct GradientStrip {
  static void run(long column, Matrix from, const Store::Recipe& recipe, const Pixels& pixels,
                  double* const& partials) {
    auto* const target = recipe.target.column<Element>(column);
    const long channels = recipe.target.channels;
    const bool adds = recipe.adds != Store::Adds::no, bypass = recipe.target.bypasses_cache && !adds;
    const bool gated = static_cast<bool>(recipe.gate.tensor), counted = recipe.adds == Store::Adds::to_summed;
    const TermStrip<Element, Width> gate(recipe.gate, column), partner(recipe.partner, column);
    Vector sum[Width], products[Width];
    for (int v = 0; v < Width; ++v) sum[v] = products[v] = hn::Zero(floats);
    const float* values = from.data - from.stride;
    for (const long pixel : pixels) {
      values += from.stride;
      if (pixel == no_pixel) continue;
      const long offset = pixel * channels;
      HWY_UNROLL(4)
      for (int v = 0; v < Width; ++v) {
        Element* const place = target + offset + v * lanes;
        const Vector earlier = adds ? load(place) : hn::Zero(floats);
        Vector value = hn::Add(load(values + v * lanes), earlier);
        if (gated) value = hn::IfThenElseZero(hn::Gt(gate.at(offset, v), hn::Zero(floats)), value);
        store(value, place, bypass);
        const Vector term = counted ? hn::Sub(rounded<Element>(value), earlier) : rounded<Element>(value);
        sum[v] = hn::Add(sum[v], term);
        products[v] = hn::MulAdd(term, partner.at(offset, v), products[v]);
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < Width; ++v) {
      double* const firsts = partials + column + v * lanes;
      add_sums(hn::Zero(floats), sum[v], products[v], 0, firsts, firsts + channels);
    }
  }
};

void store_tile(const Store::Recipe& recipe, Pixels pixels, Span columns, Matrix from, double* partials) {
  if (recipe.partner.tensor) {
    for_strips<GradientStrip>(recipe.target.type, columns, from, recipe, pixels, partials);
  } else {
    for_strips<PlainStrip>(recipe.target.type, columns, from, recipe, pixels, partials);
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

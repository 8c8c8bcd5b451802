#include "backend/cpu/layers/sgd_update.hpp"

#include <array>

#include "backend/cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/layers/sgd_update.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

void update_vectors(Range range, const Sgd sgd, float factor, const FlatBuffers buffers) {
  for (std::size_t i = range.offset; i < range.end(); i += lanes) {
    const Vector weight = load(buffers.weights + i);
    const Vector gradient = hn::Mul(splat(sgd.gradient_scale), load(buffers.gradients + i));
    const Vector step = hn::Mul(splat(factor), hn::MulAdd(splat(sgd.weight_decay), weight, gradient));
    const Vector momentum = hn::MulAdd(splat(sgd.momentum), load(buffers.momentum + i), step);
    const Vector direction = sgd.nesterov ? hn::MulAdd(splat(sgd.momentum), momentum, step) : momentum;
    store(momentum, buffers.momentum + i);
    store(hn::NegMulAdd(splat(sgd.rate), direction, weight), buffers.weights + i);
  }
}

double add_squares(const float* values, std::size_t count) {
  std::array<double, cache_line_floats> sums{};
  for (std::size_t i = 0; i < count; i += cache_line_floats) {
    for (long lane = 0; lane < cache_line_floats; ++lane) {
      sums[lane] += static_cast<double>(values[i + lane]) * values[i + lane];
    }
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(update_vectors);
HWY_EXPORT(add_squares);

void sgd_update(Range range, const Sgd& sgd, float factor, FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(update_vectors)(range, sgd, factor, buffers);
}

double sum_squares(const float* values, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(add_squares)(values, count);
}

}  // namespace trainer::cpu
#endif

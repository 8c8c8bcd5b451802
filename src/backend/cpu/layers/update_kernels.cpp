#include "backend/cpu/layers/update_kernels.hpp"

#include <array>

#include "backend/cpu/runtime/tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/layers/update_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/runtime/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

void sgd_vectors(Range range, const UpdateRule rule, float factor, const FlatBuffers buffers) {
  for (std::size_t i = range.offset; i < range.end(); i += lanes) {
    const Vector weight = load(buffers.weights + i);
    const Vector gradient = hn::Mul(splat(rule.gradient_scale), load(buffers.gradients + i));
    const Vector step = hn::Mul(splat(factor), hn::MulAdd(splat(rule.weight_decay), weight, gradient));
    const Vector momentum = hn::MulAdd(splat(rule.momentum), load(buffers.momentum + i), step);
    const Vector direction = rule.nesterov ? hn::MulAdd(splat(rule.momentum), momentum, step) : momentum;
    store(momentum, buffers.momentum + i);
    store(hn::NegMulAdd(splat(rule.rate), direction, weight), buffers.weights + i);
  }
}

void adamw_vectors(Range range, const UpdateRule rule, const FlatBuffers buffers) {
  const BiasCorrection correction(rule.momentum, rule.adam_step);
  const auto move_towards = [](Vector target, float share, float* moment) HWY_ATTR {
    const Vector moved = hn::MulAdd(splat(share), hn::Sub(target, load(moment)), load(moment));
    store(moved, moment);
    return moved;
  };
  for (std::size_t i = range.offset; i < range.end(); i += lanes) {
    const Vector weight = load(buffers.weights + i);
    const Vector gradient = hn::Mul(splat(rule.gradient_scale), load(buffers.gradients + i));
    const Vector mean = move_towards(gradient, 1 - rule.momentum, buffers.momentum + i);
    const Vector square =
        move_towards(hn::Mul(gradient, gradient), adam_square_share, buffers.second_moment + i);
    const Vector deviation = hn::MulAdd(splat(correction.second), hn::Sqrt(square), splat(adam_epsilon));
    const Vector direction = hn::Div(hn::Mul(splat(correction.first), mean), deviation);
    const Vector step = hn::MulAdd(splat(rule.weight_decay), weight, direction);
    store(hn::NegMulAdd(splat(rule.rate), step, weight), buffers.weights + i);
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

HWY_EXPORT(sgd_vectors);
HWY_EXPORT(adamw_vectors);
HWY_EXPORT(add_squares);

void sgd_update(Range range, const UpdateRule& rule, float factor, FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(sgd_vectors)(range, rule, factor, buffers);
}

void adamw_update(Range range, const UpdateRule& rule, FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(adamw_vectors)(range, rule, buffers);
}

double sum_squares(const float* values, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(add_squares)(values, count);
}

}  // namespace trainer::cpu
#endif

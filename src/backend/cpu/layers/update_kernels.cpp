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

HWY_INLINE Vector move_towards(Vector target, float share, float* moment) {
  const Vector moved = hn::MulAdd(splat(share), hn::Sub(target, load(moment)), load(moment));
  store(moved, moment);
  return moved;
}

void adamw_vectors(Range range, const UpdateRule rule, const FlatBuffers buffers) {
  const BiasCorrection correction(rule.momentum, rule.adam_step);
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

void muon_momentum_vectors(Range range, const UpdateRule rule, const FlatBuffers buffers, float* result) {
  const auto gradient_at = [&](std::size_t i) HWY_ATTR {
    return hn::Mul(splat(rule.gradient_scale), load(buffers.gradients + i));
  };
  // In one loop the compiler would round the momentum differently on the rank that has a `result`.
  for (std::size_t i = range.offset; i < range.end(); i += lanes)
    move_towards(gradient_at(i), 1 - rule.momentum, buffers.momentum + i);
  if (result == nullptr) return;
  for (std::size_t i = range.offset; i < range.end(); i += lanes) {
    const Vector gradient = gradient_at(i), mean = load(buffers.momentum + i);
    store(rule.nesterov ? hn::MulAdd(splat(rule.momentum), hn::Sub(mean, gradient), gradient) : mean,
          result + (i - range.offset));
  }
}

void muon_vectors(Range range, const UpdateRule rule, const Tensor direction, float scale, float* weights) {
  for (long i = 0; i < static_cast<long>(range.size); i += lanes) {
    const Vector weight = load(weights + range.offset + i);
    const Vector along = direction.type == ElementType::bf16 ? load(direction.column<Bf16>(i))
                                                             : load(direction.column<float>(i));
    const Vector step = hn::MulAdd(splat(rule.weight_decay), weight, hn::Mul(splat(scale), along));
    store(hn::NegMulAdd(splat(rule.rate), step, weight), weights + range.offset + i);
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
HWY_EXPORT(muon_momentum_vectors);
HWY_EXPORT(muon_vectors);
HWY_EXPORT(add_squares);

void sgd_update(Range range, const UpdateRule& rule, float factor, FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(sgd_vectors)(range, rule, factor, buffers);
}

void adamw_update(Range range, const UpdateRule& rule, FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(adamw_vectors)(range, rule, buffers);
}

void muon_momentum(Range range, const UpdateRule& rule, FlatBuffers buffers, float* result) {
  HWY_DYNAMIC_DISPATCH(muon_momentum_vectors)(range, rule, buffers, result);
}

void muon_update(Range range, const UpdateRule& rule, const Tensor& direction, float direction_scale,
                 FlatBuffers buffers) {
  HWY_DYNAMIC_DISPATCH(muon_vectors)(range, rule, direction, direction_scale, buffers.weights);
}

double sum_squares(const float* values, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(add_squares)(values, count);
}

}  // namespace trainer::cpu
#endif

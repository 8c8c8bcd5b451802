#include "backend/cpu/stream/fused_input.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/fused_input.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/affine_view.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void evaluate_tile_as(const FusedInput::Expression& expression, PixelIndices pixels, Interval columns,
                      Matrix to) {
  const AffineView<Element> first(expression.first, columns.begin), second(expression.second, columns.begin);
  auto* const write_back = expression.write_back.column<Element>(columns.begin);
  const bool bypass = expression.write_back.bypasses_cache;
  const long channels = expression.first.tensor.channels;
  const Vector floor = splat(expression.relu ? 0 : -INFINITY);
  for (long row = 0; row < std::ssize(pixels); ++row) {
    float* const values = to[row];
    if (pixels[row] == no_pixel) {
      for (long c = 0; c < columns.size; c += lanes) store(hn::Zero(floats), values + c);
      continue;
    }
    const long offset = pixels[row] * channels;
    for (long c = 0; c < columns.size; c += lanes) {
      Vector value = second ? hn::Add(first.at(offset, c), second.at(offset, c)) : first.at(offset, c);
      // Unlike a maximum, this comparison lets a NaN through, so that the loss shows it.
      value = hn::IfThenElse(hn::Lt(value, floor), floor, value);
      if (write_back != nullptr) store(value, write_back + offset + c, bypass);
      store(rounded<Element>(value), values + c);
    }
  }
}

void evaluate_tile(const FusedInput::Expression& expression, PixelIndices pixels, Interval columns,
                   Matrix to) {
  (expression.first.tensor.type == ElementType::bf16
       ? evaluate_tile_as<Bf16>
       : evaluate_tile_as<float>)(expression, pixels, columns, to);
  if (expression.write_back.bypasses_cache) hwy::FlushStream();
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(evaluate_tile);

void FusedInput::read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const {
  Expression expression = expression_;
  if (visit == Visit::again) expression.write_back = {};
  HWY_DYNAMIC_DISPATCH(evaluate_tile)(expression, pixels, columns, to);
}

void FusedInput::prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const {
  queue.add(expression_.first.tensor, pixels, columns);
  queue.add(expression_.second.tensor, pixels, columns);
  if (!expression_.write_back.bypasses_cache) queue.add(expression_.write_back, pixels, columns);
}

}  // namespace trainer::cpu
#endif

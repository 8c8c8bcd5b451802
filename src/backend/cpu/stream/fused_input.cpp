#include "backend/cpu/stream/fused_input.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/fused_input.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/row_groups.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void copy_tile(const Tensor& tensor, PixelIndices pixels, Interval columns, Matrix to) {
  const Element* const values = tensor.column<Element>(columns.begin);
  for_each_row_group(pixels, tensor.channels, to, [=](const auto rows) HWY_ATTR {
    for (long c = 0; c < columns.size; c += lanes) {
      for (const PixelRow& row : rows) store(load(values + row.offset + c), row.values + c);
    }
  });
}

template <typename Element, bool HasSecond>
void compute_tile(const FusedInput::Expression expression, PixelIndices pixels, Interval columns, Matrix to) {
  auto* const write_back = expression.write_back.column<Element>(columns.begin);
  for_each_row_group(pixels, expression.first.tensor.channels, to, [=](const auto rows) HWY_ATTR {
    for (long c = 0; c < columns.size; c += lanes) {
      const AffineColumn<Element> first(expression.first, columns.begin + c),
          second(HasSecond ? expression.second : AffineTensor{}, columns.begin + c);
      HWY_UNROLL(4)
      for (const PixelRow& row : rows) {
        Vector value = HasSecond ? hn::Add(first.at(row), second.at(row)) : first.at(row);
        if (expression.relu) value = rectified(value);
        if (write_back != nullptr)
          store(value, write_back + row.offset + c, expression.write_back.bypasses_cache);
        store(rounded<Element>(value), row.values + c);
      }
    }
  });
}

template <typename Element>
void evaluate_tile_as(const FusedInput::Expression& expression, PixelIndices pixels, Interval columns,
                      Matrix to) {
  if (expression.second.tensor) return compute_tile<Element, true>(expression, pixels, columns, to);
  if (expression.first.scale != nullptr || expression.relu || expression.write_back) {
    return compute_tile<Element, false>(expression, pixels, columns, to);
  }
  copy_tile<Element>(expression.first.tensor, pixels, columns, to);
}

void evaluate_tile(const FusedInput::Expression& expression, PixelIndices pixels, Interval columns,
                   Matrix to) {
  for (long row = 0; row < std::ssize(pixels); ++row) {
    for (long c = 0; pixels[row] == no_pixel && c < columns.size; c += lanes)
      store(hn::Zero(floats), to[row] + c);
  }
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

#include "backend/cpu/stream/normalized_output.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream/normalized_output.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stream/row_groups.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void store_output_as(const NormalizedOutput::Epilogue epilogue, PixelIndices pixels, Interval columns,
                     Matrix values, NormalizedOutput::Destinations destinations) {
  const Tensor tensor = epilogue.target.tensor;
  auto* const target = tensor.column<Element>(columns.begin);
  for_each_row_group(pixels, tensor.channels, values, [=](const auto rows) HWY_ATTR {
    for (long c = 0; c < columns.size; c += lanes) {
      const long channel = columns.begin + c;
      const Vector scale = load(epilogue.target.scale + channel),
                   shift = load(epilogue.target.shift + channel);
      const AffineColumn<Element> residual(epilogue.residual, channel);
      HWY_UNROLL(4)
      for (const PixelRow& row : rows) {
        Vector value = hn::MulAdd(load(row.values + c), scale, shift);
        if (residual) value = hn::Add(value, residual.at(row));
        if (epilogue.relu) value = rectified(value);
        if (destinations.to_tensor) store(value, target + row.offset + c, tensor.bypasses_cache);
        if (destinations.to_matrix) store(rounded<Element>(value), row.values + c);
      }
    }
  });
  if (tensor.bypasses_cache) hwy::FlushStream();
}

void store_output(const NormalizedOutput::Epilogue& epilogue, PixelIndices pixels, Interval columns,
                  Matrix values, NormalizedOutput::Destinations destinations) {
  (epilogue.target.tensor.type == ElementType::bf16
       ? store_output_as<Bf16>
       : store_output_as<float>)(epilogue, pixels, columns, values, destinations);
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(store_output);

void NormalizedOutput::apply(PixelIndices pixels, Interval columns, Matrix values,
                             Destinations destinations) const {
  HWY_DYNAMIC_DISPATCH(store_output)(epilogue_, pixels, columns, values, destinations);
}

}  // namespace trainer::cpu
#endif

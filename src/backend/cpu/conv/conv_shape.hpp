#pragma once

#include <compare>

#include "backend/compute.hpp"
#include "backend/cpu/conv/pixel_indexer.hpp"
#include "backend/cpu/gemm/filter_tiles.hpp"

namespace trainer::cpu {

/// A convolution with a square kernel and a padding of kernel / 2. Layers with equal shapes share one plan.
struct ConvShape {
  long batch = 0;
  long height = 0;
  long width = 0;
  long inputs = 0;   ///< Input channels.
  long outputs = 0;  ///< Output channels.
  long kernel = 1;
  long stride = 1;
  long groups = 1;
  ElementType type = ElementType::fp32;  ///< The type of the GEMM operands.
  /// Without it, the arithmetic must not depend on the batch, so that an image gets the same result in any.
  bool trains = false;
  bool needs_input_gradient = false;

  static ConvShape of(const ConvLayer& layer, long batch, Mode mode, ElementType type);
  auto operator<=>(const ConvShape&) const = default;

  long padding() const { return kernel / 2; }
  PixelOffset offset_of(long tap) const { return {tap / kernel - padding(), tap % kernel - padding()}; }
  long output_height() const { return ceil_div(height, stride); }
  long output_width() const { return ceil_div(width, stride); }
  long input_pixels() const { return batch * height * width; }
  long output_pixels() const { return batch * output_height() * output_width(); }
  long patch_size() const { return kernel * kernel * inputs; }
  FilterShape filter() const { return {outputs, kernel * kernel, inputs / groups}; }
};

}  // namespace trainer::cpu

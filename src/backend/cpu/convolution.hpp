#pragma once

#include <compare>
#include <memory>
#include <vector>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/filter.hpp"
#include "backend/cpu/lattice.hpp"
#include "backend/cpu/streams.hpp"
#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// Square kernel, padding kernel / 2. Layers with equal shapes share one plan.
struct ConvShape {
  long batch = 0;
  long height = 0;
  long width = 0;
  long inputs = 0;
  long outputs = 0;
  long kernel = 1;
  long stride = 1;
  Type type = Type::fp32;  ///< Of the products' operands
  bool trains = false;
  bool needs_input_gradient = false;

  static ConvShape of(const ConvLayer& layer, long batch, Mode mode, Type type);
  auto operator<=>(const ConvShape&) const = default;

  long padding() const { return kernel / 2; }
  Offset offset_of(long tap) const { return {tap / kernel - padding(), tap % kernel - padding()}; }
  long output_height() const { return ceil_div(height, stride); }
  long output_width() const { return ceil_div(width, stride); }
  long input_pixels() const { return batch * height * width; }
  long output_pixels() const { return batch * output_height() * output_width(); }
  long patch_size() const { return kernel * kernel * inputs; }
  FilterShape filter() const { return {outputs, kernel * kernel, inputs}; }
};

/// `copies` times the tiles of `grid`: the pieces of a pass's products.
struct Pieces {
  Grid grid;
  long copies = 1;
};

/// Filters and their gradients are as in the flat buffers.
class Convolution {
 public:
  virtual ~Convolution() = default;

  /// With a 1x1 filter and stride 1, it pays each element of `input` one Visit::first.
  virtual void forward(const Source& input, const float* filter, const Sink& output) const = 0;
  virtual void backward_input(const Source& output_gradient, const float* filter,
                              const Sink& input_gradient) const = 0;
  virtual void backward_filter(const Source& input, const Source& output_gradient, float* filter_gradient,
                               bool add) const = 0;

  /// Of each pass, to check how it would spread over threads. None if oneDNN cuts the work.
  virtual std::vector<Pieces> pieces() const = 0;
};

std::unique_ptr<Convolution> make_convolution(Workers& workers, const ConvShape& shape,
                                              ConvAlgorithm algorithm);

}  // namespace trainer::cpu

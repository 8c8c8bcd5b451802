// Tensors are matrices with a row for each pixel of the batch and a column for each channel.
// Filters are as in the flat buffers, [output channel][row][column][input channel].
#pragma once

#include <compare>
#include <memory>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// What the gradient of a convolution's input needs.
enum class InputGradient { none, overwrite, add };

/// Square kernel, padding kernel / 2. Layers with equal shapes share one plan.
struct ConvShape {
  long batch = 0;
  long height = 0;
  long width = 0;
  long inputs = 0;
  long outputs = 0;
  long kernel = 1;
  long stride = 1;
  bool trains = false;
  InputGradient input_gradient = InputGradient::none;

  static ConvShape of(const ConvLayer& layer, long batch, Mode mode);
  auto operator<=>(const ConvShape&) const = default;

  long padding() const { return kernel / 2; }
  long output_height() const { return ceil_div(height, stride); }
  long output_width() const { return ceil_div(width, stride); }
  long output_pixels() const { return batch * output_height() * output_width(); }
  long patch_size() const { return kernel * kernel * inputs; }
};

/// Told of each tile of the output as soon as it is complete, on the thread that has it in cache.
class TileSink {
 public:
  virtual void finish(const Tile& tile) const = 0;

 protected:
  ~TileSink() = default;
};

/// A function as a TileSink. Unlike std::function it never allocates.
template <typename Function>
class OnTile final : public TileSink {
 public:
  explicit OnTile(Function function) : function_(function) {}
  void finish(const Tile& tile) const override { function_(tile); }

 private:
  Function function_;
};

class Convolution {
 public:
  virtual ~Convolution() = default;

  /// The tiles that forward() reports.
  virtual Grid output_grid() const = 0;
  virtual void forward(const float* input, const float* filter, float* output,
                       const TileSink& sink) const = 0;
  virtual void backward_input(const float* output_gradient, const float* filter,
                              float* input_gradient) const = 0;
  virtual void backward_filter(const float* input, const float* output_gradient, float* filter_gradient,
                               bool add) const = 0;
};

std::unique_ptr<Convolution> make_convolution(Workers& workers, const ConvShape& shape,
                                              ConvAlgorithm algorithm);

std::unique_ptr<Convolution> make_direct_convolution(Workers& workers, const ConvShape& shape);
std::unique_ptr<Convolution> make_lowered_convolution(Workers& workers, const ConvShape& shape);
/// For 3x3, stride 1, and channels in multiples of line_floats.
std::unique_ptr<Convolution> make_winograd_convolution(Workers& workers, const ConvShape& shape);

/// Tiles for a pass that streams through a whole tensor.
Grid streaming_grid(const Workers& workers, long pixels, long channels);

/// For a convolution that does not produce its output tile by tile.
void finish_tiles(const Workers& workers, const Grid& grid, const TileSink& sink);

}  // namespace trainer::cpu

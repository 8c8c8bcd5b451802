#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {
namespace {

/// With few channels the transforms cost more than the multiplications that they save.
bool suits_winograd(const ConvShape& shape) {
  constexpr long fewest_channels = 32;
  const auto enough = [](long channels) {
    return channels >= fewest_channels && channels % line_floats == 0;
  };
  return shape.kernel == 3 && shape.stride == 1 && enough(shape.inputs) && enough(shape.outputs);
}

}  // namespace

ConvShape ConvShape::of(const ConvLayer& layer, long batch, Mode mode) {
  const Shape& input = layer.input.shape;
  ConvShape shape{
      batch,        input.height, input.width,           input.channels, layer.output.shape.channels,
      layer.kernel, layer.stride, mode == Mode::training};
  if (shape.trains && layer.needs_input_gradient()) {
    shape.input_gradient = layer.shares_input ? InputGradient::add : InputGradient::overwrite;
  }
  return shape;
}

std::unique_ptr<Convolution> make_convolution(Workers& workers, const ConvShape& shape,
                                              ConvAlgorithm algorithm) {
  if (algorithm == ConvAlgorithm::direct) return make_direct_convolution(workers, shape);
  if (suits_winograd(shape)) return make_winograd_convolution(workers, shape);
  return make_lowered_convolution(workers, shape);
}

Grid streaming_grid(const Workers& workers, long pixels, long channels) {
  // Whole rows keep the prefetcher streaming; 256 of them keep fp32 sums accurate.
  const long rows = std::clamp(ceil_div(pixels, workers.wanted_pieces()), 16L, 256L);
  return make_grid({pixels, channels}, {rows, channels}, workers.wanted_pieces());
}

void finish_tiles(const Workers& workers, const Grid& grid, const TileSink& sink) {
  workers.run(grid.count(), [&](long tile, int) { sink.finish(grid[tile]); });
}

}  // namespace trainer::cpu

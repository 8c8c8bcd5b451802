#include "backend/cpu/filter_pass.hpp"

namespace trainer::cpu {
namespace {

// A tile's sums and a chunk's operands should fit a core's second-level cache.
constexpr Extent largest_tile{256, 512};
constexpr long chunk_pixels = 64;

}  // namespace

FilterPass::FilterPass(Workers& workers, const ConvShape& shape)
    : workers_(workers),
      shape_(shape),
      inputs_{{shape.output_height(), shape.output_width()}, {shape.height, shape.width}, shape.stride},
      outputs_{inputs_.points, inputs_.points},
      cut_(workers, shape.filter().size(),
           {padded(shape.outputs), shape.filter().taps * padded(shape.inputs)}, shape.output_pixels(),
           largest_tile) {
  const Extent tile = cut_.largest_tile();
  workers.reserve(Scratch::tile, chunk_pixels * Matrix::stride_for(tile.rows) +
                                     (chunk_pixels + tile.rows) * Matrix::stride_for(tile.columns));
}

template <typename Work>
void FilterPass::for_taps(Span columns, const Work& work) const {
  const long inputs = padded(shape_.inputs);
  for (long column = columns.begin; column < columns.end();) {
    const Span channels{column % inputs, std::min(inputs - column % inputs, columns.end() - column)};
    work(column / inputs, channels, column - columns.begin);
    column += channels.size;
  }
}

void FilterPass::run(const Source& input, const Source& output_gradient, float* filter_gradient,
                     bool add) const {
  cut_.run(filter_gradient, add, [&](Tile tile, Span slice, int thread, float* gradient, bool adds) {
    const Matrix sum = sum_slice(tile, slice, thread, input, output_gradient, gradient);
    for_taps(tile.columns, [&](long tap, Span channels, long place) {
      write_filter(shape_.filter(), sum.from(0, place), tap, {tile.rows, channels}, gradient, adds);
    });
  });
}

Matrix FilterPass::sum_slice(Tile tile, Span slice, int thread, const Source& input,
                             const Source& output_gradient, const float* destination) const {
  const Matrix gradients{workers_.scratch(Scratch::tile, thread), Matrix::stride_for(tile.rows.size)};
  const Matrix patches{gradients[chunk_pixels], Matrix::stride_for(tile.columns.size)};
  const Matrix sum{patches[chunk_pixels], patches.stride};
  PixelList list;
  Prefetch prefetch;
  const auto under_tap = [&](Span pixels, long tap) {
    return inputs_.locate(pixels, shape_.offset_of(tap), list);
  };

  for_chunks(slice, chunk_pixels, [&](Span pixels) {
    const Span next = following(pixels, slice);
    const long depth = elements_in(pixels.size, shape_.type);
    prefetch.restart(tile.rows.size * tile.columns.size * depth);
    output_gradient.read(outputs_.locate(pixels, {}, list), tile.rows, gradients, Visit::again);
    output_gradient.prefetch(outputs_.locate(next, {}, list), tile.rows, prefetch);
    for_taps(tile.columns, [&](long tap, Span channels, long place) {
      input.read(under_tap(pixels, tap), channels, patches.from(0, place), Visit::again);
      input.prefetch(under_tap(next, tap), channels, prefetch);
      if (next.size > 0) return;
      prefetch_filter(shape_.filter(), destination, tap, Direction::backward, {tile.rows, channels},
                      prefetch);
    });
    multiply(
        {.type = shape_.type,
         .size = {tile.rows.size, tile.columns.size},
         .depth = depth,
         .a = LeftOperand::columns_of(deep_columns(shape_.type, gradients, {pixels.size, tile.rows.size})),
         .b = deep_columns(shape_.type, patches, {pixels.size, tile.columns.size}),
         .c = sum,
         .adds = pixels.begin > slice.begin},
        prefetch);
  });
  return sum;
}

}  // namespace trainer::cpu

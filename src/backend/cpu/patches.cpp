#include "backend/cpu/patches.hpp"

#include <algorithm>

#include "backend/cpu/vectorize.hpp"

namespace trainer::cpu {
namespace {

/// Walks the output pixels in order, without a division for each.
struct Cursor {
  long image, y, x;
  long height, width;

  Cursor(const ConvShape& shape, long pixel) : height(shape.output_height()), width(shape.output_width()) {
    image = pixel / (height * width);
    y = pixel / width % height;
    x = pixel % width;
  }

  void advance() {
    if (++x < width) return;
    x = 0;
    if (++y < height) return;
    y = 0;
    ++image;
  }
};

}  // namespace

void gather_patches(const ConvShape& shape, const float* input, const Tile& tile, float* to, long stride) {
  // Each row of a patch is one run in the input.
  const long run = shape.kernel * shape.inputs;
  const long image_row = shape.width * shape.inputs;
  const long first_run = tile.columns.begin / run;
  Cursor at(shape, tile.rows.begin);
  for (long row = 0; row < tile.rows.size; ++row, at.advance(), to += stride) {
    const long left = (at.x * shape.stride - shape.padding()) * shape.inputs;
    for (long r = first_run; r * run < tile.columns.end(); ++r) {
      const long y = at.y * shape.stride - shape.padding() + r;
      // In floats from the start of the input's row: what the tile wants, and what of that exists.
      const long begin = left + std::max(tile.columns.begin - r * run, 0L);
      const long end = left + std::min(tile.columns.end() - r * run, run);
      const long first = std::max(begin, 0L);
      const long last = y >= 0 && y < shape.height ? std::min(end, image_row) : first;
      float* const target = to + std::max(r * run - tile.columns.begin, 0L);
      if (first != begin || last != end) std::fill_n(target, end - begin, 0.0F);
      if (first < last) {
        std::copy_n(input + (at.image * shape.height + y) * image_row + first, last - first,
                    target + (first - begin));
      }
    }
  }
}

void gather_shifted(const ConvShape& shape, const float* output, Span rows, Offset shift, float* to) {
  Cursor at(shape, rows.begin);
  for (long row = rows.begin; row < rows.end(); ++row, at.advance(), to += shape.outputs) {
    const long y = at.y + shift.y;
    const long x = at.x + shift.x;
    if (y >= 0 && y < at.height && x >= 0 && x < at.width) {
      std::copy_n(output + (row + shift.y * at.width + shift.x) * shape.outputs, shape.outputs, to);
    } else {
      std::fill_n(to, shape.outputs, 0.0F);
    }
  }
}

TRAINER_VECTORIZED void scatter_to_phase(const ConvShape& shape, const float* from, long stride,
                                         const Tile& tile, Offset phase, float* input, bool add) {
  const long columns = tile.columns.size;
  Cursor at(shape, tile.rows.begin);
  for (long row = 0; row < tile.rows.size; ++row, at.advance(), from += stride) {
    const long y = at.y * shape.stride + phase.y;
    const long x = at.x * shape.stride + phase.x;
    if (y >= shape.height || x >= shape.width) continue;
    float* const to =
        input + ((at.image * shape.height + y) * shape.width + x) * shape.inputs + tile.columns.begin;
    if (add) {
#pragma omp simd
      for (long c = 0; c < columns; ++c) to[c] += from[c];
    } else {
      std::copy_n(from, columns, to);
    }
  }
}

}  // namespace trainer::cpu

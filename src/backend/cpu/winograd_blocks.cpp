#include "backend/cpu/winograd_blocks.hpp"

namespace trainer::cpu {
namespace {

/// A Sink takes this many pixels at once.
constexpr long group_pixels = 64;

/// Blocks of 5 round more than those of 4, so they must save a fifth of the products, as on maps of 14 x 14.
long side_for(const ConvShape& shape) {
  if (std::max(shape.height, shape.width) <= 2) return 2;
  const auto products = [&](long side) {
    return ceil_div(shape.height, side) * ceil_div(shape.width, side) * (side + 2) * (side + 2);
  };
  return 5 * products(5) <= 4 * products(4) ? 5 : 4;
}

}  // namespace

Blocks::Blocks(const ConvShape& shape) {
  const long side = side_for(shape);
  lattice_ = {{ceil_div(shape.height, side), ceil_div(shape.width, side)}, {shape.height, shape.width}, side};
  count_ = shape.batch * lattice_.points.rows * lattice_.points.columns;
}

long Blocks::work_floats(long columns) { return group_pixels * Matrix::stride_for(columns); }

void Blocks::to_planes(const Source& source, Transform which, Tile tile, float* work, Planes to) const {
  const long border = which == Transform::input ? 1 : 0;
  const Matrix square{work, Matrix::stride_for(tile.columns.size)};
  PixelList pixels;
  for (long row = 0; row < tile.rows.size; ++row) {
    source.read(lattice_.locate({tile.rows.begin + row, 1}, {-border, -border}, pixels, side() + 2 * border),
                tile.columns, square, Visit::again);
    transform(which, side(), square, tile.columns.size, to.across(row));
  }
}

void Blocks::from_planes(Planes from, Tile tile, float* work, const Sink& sink, long part) const {
  const long area = side() * side();
  const Matrix squares{work, Matrix::stride_for(tile.columns.size)};
  PixelList pixels;
  for_chunks(tile.rows, group_pixels / area, [&](Span group) {
    for (long i = 0; i < group.size; ++i) {
      transform(Transform::output, side(), from.across(group.begin - tile.rows.begin + i), tile.columns.size,
                squares.from(i * area, 0));
    }
    sink.write(lattice_.locate(group, {}, pixels, side()), tile.columns, squares, part);
  });
}

}  // namespace trainer::cpu

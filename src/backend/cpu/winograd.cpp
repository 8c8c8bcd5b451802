#include "backend/cpu/winograd.hpp"

#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

constexpr long taps = 9;
/// A Sink takes this many pixels at once.
constexpr long group_pixels = 64;

constexpr long widest_tile = 256;
constexpr long deepest_step = 128;
constexpr Extent packing_tile{128, panel_floats};
constexpr long packed_tap_floats = Matrix::stride_for(packing_tile.rows * packing_tile.columns);

constexpr Extent largest_filter_tile{128, 128};
constexpr long filter_chunk_blocks = 32;

/// Few blocks keep the planes in cache, but a large transformed filter needs many to repay reading it.
long blocks_in_chunk(long channels) { return std::clamp(round_up(channels / 6, 6), 18L, 66L); }

}  // namespace

Blocks::Blocks(const ConvShape& shape) {
  const long side = std::max(shape.height, shape.width) <= 2 ? 2 : 4;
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

WinogradTensorPass::WinogradTensorPass(Workers& workers, const ConvShape& shape, Direction direction)
    : workers_(workers),
      direction_(direction),
      filter_(shape.filter()),
      blocks_(shape),
      packed_(Type::fp32, blocks_.points(), filter_.extent(direction)),
      grid_(make_grid({blocks_.count(), filter_.extent(direction).columns}, widest_tile, workers.threads())),
      depth_(Split::even(filter_.extent(direction).rows, deepest_step, line_floats)),
      chunk_blocks_(std::min(grid_.rows.size, blocks_in_chunk(depth_.total))) {
  workers.reserve(Scratch::shared, packed_.floats());
  workers.reserve(Scratch::tile, taps * packed_tap_floats);
  workers.reserve(Scratch::tile, blocks_.floats_in({chunk_blocks_, depth_.size}) +
                                     blocks_.floats_in({chunk_blocks_, grid_.columns.size}) +
                                     Blocks::work_floats(std::max(depth_.size, grid_.columns.size)));
  Partials::reserve(workers, grid_.rows.count(), grid_.columns.total);
}

void WinogradTensorPass::run(const Source& from, const float* filter, const Sink& to) const {
  transform_filter(filter);
  workers_.run(grid_.count(), [&](long piece, int thread) { run_piece(piece, thread, from, to); });
}

void WinogradTensorPass::transform_filter(const float* filter) const {
  const Extent extent = filter_.extent(direction_);
  const Split panels{extent.columns, panel_floats};
  const long rows =
      std::min(packing_tile.rows, ceil_div(extent.rows * panels.count(), workers_.wanted_pieces()));
  const Grid grid{Split::even(extent.rows, rows, line_floats), panels};
  workers_.run(grid.count(), [&](long piece, int thread) {
    const Tile tile = grid[piece];
    const Matrix by_tap{workers_.scratch(Scratch::tile, thread), packed_tap_floats};
    for (long tap = 0; tap < taps; ++tap) {
      read_filter(filter_, filter, direction_ == Direction::forward ? tap : taps - 1 - tap, direction_, tile,
                  {by_tap[tap], panel_floats});
    }
    const Matrix panel =
        packed_.panel(workers_.scratch(Scratch::shared), 0, tile.rows.begin, tile.columns.begin);
    transform(Transform::filter, blocks_.side(), by_tap, tile.rows.size * panel_floats,
              {panel.data, packed_.plane_stride()});
  });
}

void WinogradTensorPass::run_piece(long piece, int thread, const Source& from, const Sink& to) const {
  const Tile tile = grid_[piece];
  const Planes values(workers_.scratch(Scratch::tile, thread), {chunk_blocks_, depth_.size});
  const Planes results(values[blocks_.points()].data, {chunk_blocks_, tile.columns.size});
  float* const work = results[blocks_.points()].data;
  Prefetch prefetch;

  for_chunks(tile.rows, chunk_blocks_, [&](Span chunk) {
    for (long step = 0; step < depth_.count(); ++step) {
      const Span depth = depth_[step];
      blocks_.to_planes(from, Transform::input, {chunk, depth}, work, values);

      prefetch.clear();
      if (step + 1 < depth_.count()) {
        blocks_.prefetch(from, {chunk, depth_[step + 1]}, true, prefetch);
      } else {
        blocks_.prefetch(to, {chunk, tile.columns}, false, prefetch);
        blocks_.prefetch(from, {following(chunk, tile.rows), depth_[0]}, true, prefetch);
      }
      for (long point = 0; point < blocks_.points(); ++point) {
        multiply(
            {.size = {chunk.size, tile.columns.size},
             .depth = depth.size,
             .a = LeftOperand::rows_of(values[point]),
             .b = packed_.operand(workers_.scratch(Scratch::shared), point, depth.begin, tile.columns.begin),
             .c = results[point],
             .adds = step > 0},
            prefetch);
      }
    }
    blocks_.from_planes(results, {chunk, tile.columns}, work, to, grid_.row_of(piece));
  });
}

WinogradFilterPass::WinogradFilterPass(Workers& workers, const ConvShape& shape)
    : workers_(workers),
      filter_(shape.filter()),
      blocks_(shape),
      cut_(workers, filter_.size(), filter_.extent(Direction::backward), blocks_.count(),
           largest_filter_tile) {
  const Extent tile = cut_.largest_tile();
  workers.reserve(Scratch::tile, blocks_.floats_in({filter_chunk_blocks, tile.rows}) +
                                     blocks_.floats_in({filter_chunk_blocks, tile.columns}) +
                                     blocks_.floats_in(tile) +
                                     Blocks::work_floats(std::max(tile.rows, tile.columns)));
}

void WinogradFilterPass::run(const Source& input, const Source& output_gradient, float* filter_gradient,
                             bool add) const {
  cut_.run(filter_gradient, add, [&](Tile tile, Span slice, int thread, float* gradient, bool adds) {
    const Extent size{tile.rows.size, tile.columns.size};
    const Planes gradients(workers_.scratch(Scratch::tile, thread), {filter_chunk_blocks, size.rows});
    const Planes values(gradients[blocks_.points()].data, {filter_chunk_blocks, size.columns});
    const Planes sums(values[blocks_.points()].data, size);
    float* const work = sums[blocks_.points()].data;
    Prefetch prefetch;

    for_chunks(slice, filter_chunk_blocks, [&](Span chunk) {
      blocks_.to_planes(output_gradient, Transform::output_gradient, {chunk, tile.rows}, work, gradients);
      blocks_.to_planes(input, Transform::input, {chunk, tile.columns}, work, values);
      prefetch.clear();
      blocks_.prefetch(output_gradient, {following(chunk, slice), tile.rows}, false, prefetch);
      blocks_.prefetch(input, {following(chunk, slice), tile.columns}, true, prefetch);
      for (long point = 0; point < blocks_.points(); ++point) {
        multiply({.size = size,
                  .depth = chunk.size,
                  .a = LeftOperand::columns_of(gradients[point]),
                  .b = RightOperand::rows_of(values[point]),
                  .c = sums[point],
                  .adds = chunk.begin > slice.begin},
                 prefetch);
      }
    });

    const Matrix by_tap{work, Matrix::stride_for(size.columns)};
    for (long row = 0; row < size.rows && tile.rows.begin + row < filter_.outputs; ++row) {
      transform(Transform::filter_gradient, blocks_.side(), sums.across(row), size.columns, by_tap);
      for (long tap = 0; tap < taps; ++tap) {
        write_filter(filter_, by_tap.from(tap, 0), tap, {{tile.rows.begin + row, 1}, tile.columns}, gradient,
                     adds);
      }
    }
  });
}

}  // namespace trainer::cpu

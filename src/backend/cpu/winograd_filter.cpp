#include "backend/cpu/winograd_filter.hpp"

namespace trainer::cpu {
namespace {

long plane_floats(long rows) { return Matrix::stride_for(rows * panel_floats); }

}  // namespace

WinogradFilter::WinogradFilter(Workers& workers, const FilterShape& shape, Direction direction,
                               const Blocks& blocks)
    : workers_(workers),
      shape_(shape),
      direction_(direction),
      side_(blocks.side()),
      points_(blocks.points()),
      is_stored_(blocks.count() >= std::min(shape.inputs, shape.outputs)),
      layout_(Type::fp32, points_, extent()) {
  if (!is_stored_) return;
  workers.reserve(Scratch::shared, layout_.floats());
  workers.reserve(Scratch::tile, shape.taps * plane_floats(largest_step().rows));
}

long WinogradFilter::work_floats() const {
  return is_stored_ ? 0 : (points_ + shape_.taps) * plane_floats(largest_step().rows);
}

void WinogradFilter::prepare(const float* filter) const {
  if (!is_stored_) return;
  const Split panels{extent().columns, panel_floats};
  const long rows =
      std::min(largest_step().rows, ceil_div(extent().rows * panels.count(), workers_.wanted_pieces()));
  const Grid grid{Split::even(extent().rows, rows, line_floats), panels};
  workers_.run(grid.count(), [&](long piece, int thread) {
    transform_tile(filter, grid[piece], workers_.scratch(Scratch::tile, thread), stored(grid[piece]));
  });
}

Planes WinogradFilter::panel(const float* filter, Tile tile, float* work) const {
  if (is_stored_) return stored(tile);
  const Planes planes({work, tile.columns.size}, plane_floats(tile.rows.size));
  transform_tile(filter, tile, planes[points_].data, planes);
  return planes;
}

void WinogradFilter::prefetch(const float* filter, Tile tile, Prefetch& list) const {
  if (is_stored_) return;
  for (long tap = 0; tap < shape_.taps; ++tap) prefetch_filter(shape_, filter, tap, direction_, tile, list);
}

void WinogradFilter::transform_tile(const float* filter, Tile tile, float* work, Planes to) const {
  const Planes by_tap({work, to.first.stride}, plane_floats(tile.rows.size));
  for (long tap = 0; tap < shape_.taps; ++tap) {
    const long turned = direction_ == Direction::forward ? tap : shape_.taps - 1 - tap;
    read_filter(shape_, filter, turned, direction_, tile, by_tap[tap]);
  }
  transform(Transform::filter, side_, by_tap.across(0), tile.rows.size * to.first.stride, to.across(0));
}

Planes WinogradFilter::stored(Tile tile) const {
  return {layout_.panel(workers_.scratch(Scratch::shared), 0, tile.rows.begin, tile.columns.begin),
          layout_.plane_stride()};
}

}  // namespace trainer::cpu

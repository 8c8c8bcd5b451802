#include "backend/cpu/conv/winograd_filter.hpp"

namespace trainer::cpu {
namespace {

long plane_floats(long rows) { return Matrix::stride_for(rows * panel_floats); }

}  // namespace

WinogradFilter::WinogradFilter(ThreadTeam& team, const FilterShape& shape, Direction direction,
                               const WinogradBlocks& blocks)
    : team_(team),
      shape_(shape),
      direction_(direction),
      side_(blocks.side()),
      points_(blocks.points()),
      is_stored_(blocks.count() >= std::min(shape.inputs, shape.outputs)),
      layout_(GemmMethod::fp32, points_, {extent().rows, extent().rows}, extent().columns) {
  if (!is_stored_) return;
  team.reserve(Scratch::packed_filters, layout_.floats());
  team.reserve(Scratch::per_thread, shape.taps * plane_floats(largest_step().rows));
}

long WinogradFilter::work_floats() const {
  return is_stored_ ? 0 : (points_ + shape_.taps) * plane_floats(largest_step().rows);
}

Tasks WinogradFilter::pack(Filter filter) const {
  if (!is_stored_) return {};
  const Partition panels{extent().columns, panel_floats};
  const long rows =
      std::min(largest_step().rows, ceil_div(extent().rows * panels.count(), team_.target_task_count()));
  const TileGrid grid{Partition::by_size(extent().rows, rows, cache_line_floats), panels};
  return {grid.count(), [=, this](long task, int thread) {
            transform_tile(filter.weights, grid[task], team_.scratch(Scratch::per_thread, thread),
                           stored(filter, grid[task]));
          }};
}

WinogradPlanes WinogradFilter::panel(Filter filter, Tile tile, float* work) const {
  if (is_stored_) return stored(filter, tile);
  const WinogradPlanes planes({work, tile.columns.size}, plane_floats(tile.rows.size));
  transform_tile(filter.weights, tile, planes[points_].data, planes);
  return planes;
}

void WinogradFilter::prefetch(Filter filter, Tile tile, PrefetchQueue& queue) const {
  if (is_stored_) return;
  for (long tap = 0; tap < shape_.taps; ++tap)
    prefetch_filter(shape_, filter.weights, tap, direction_, tile, queue);
}

void WinogradFilter::transform_tile(const float* filter, Tile tile, float* work, WinogradPlanes to) const {
  const WinogradPlanes by_tap({work, to.first.stride}, plane_floats(tile.rows.size));
  for (long tap = 0; tap < shape_.taps; ++tap) {
    const long source_tap = direction_ == Direction::forward ? tap : shape_.taps - 1 - tap;
    read_filter(shape_, filter, source_tap, direction_, tile, by_tap[tap]);
  }
  winograd_transform(WinogradTransform::filter, side_, by_tap.across(0), tile.rows.size * to.first.stride,
                     to.across(0));
}

WinogradPlanes WinogradFilter::stored(Filter filter, Tile tile) const {
  return {layout_.panel(filter.packed, 0, tile.rows.begin, tile.columns.begin), layout_.plane_stride()};
}

}  // namespace trainer::cpu

#include "backend/cpu/gemm/filter_tiles.hpp"

#include "backend/cpu/runtime/matrix_copy.hpp"

namespace trainer::cpu {
namespace {

/// Returns the extent of a tile of outputs by inputs without its padding.
Extent unpadded(const FilterShape& shape, Tile tile) {
  return {std::min(tile.rows.size, shape.outputs - tile.rows.begin),
          std::min(tile.columns.size, shape.inputs - tile.columns.begin)};
}

long tile_offset(const FilterShape& shape, long tap, Tile tile) {
  return (tile.rows.begin * shape.taps + tap) * shape.inputs + tile.columns.begin;
}

/// Converts a tile of the right operand to a tile of outputs by inputs.
Tile as_stored(Direction direction, Tile tile) {
  return direction == Direction::forward ? Tile{tile.columns, tile.rows} : tile;
}

}  // namespace

void read_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                 Matrix to) {
  const Tile stored = as_stored(direction, tile);
  const Extent size = unpadded(shape, stored);
  if (size.rows < stored.rows.size || size.columns < stored.columns.size) {
    for (long row = 0; row < tile.rows.size; ++row) std::fill_n(to[row], tile.columns.size, 0.0F);
  }
  const float* const from = filter + tile_offset(shape, tap, stored);
  if (direction == Direction::forward) {
    transpose_matrix({from, shape.taps * shape.inputs}, size, to);
  } else {
    copy_matrix({from, shape.taps * shape.inputs}, size, to, false);
  }
}

void prefetch_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                     PrefetchQueue& queue) {
  const Tile stored = as_stored(direction, tile);
  queue.add({filter + tile_offset(shape, tap, stored), shape.taps * shape.inputs}, unpadded(shape, stored));
}

void write_filter(const FilterShape& shape, Matrix from, long tap, Tile tile, float* filter, bool add) {
  copy_matrix(from, unpadded(shape, tile),
              {filter + tile_offset(shape, tap, tile), shape.taps * shape.inputs}, add);
}

}  // namespace trainer::cpu

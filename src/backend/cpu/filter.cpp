#include "backend/cpu/filter.hpp"

#include "backend/cpu/copy.hpp"

namespace trainer::cpu {
namespace {

/// The part of a tile of outputs and inputs that is not padding.
Extent unpadded(const FilterShape& shape, Tile tile) {
  return {std::min(tile.rows.size, shape.outputs - tile.rows.begin),
          std::min(tile.columns.size, shape.inputs - tile.columns.begin)};
}

long offset_of(const FilterShape& shape, long tap, Tile tile) {
  return (tile.rows.begin * shape.taps + tap) * shape.inputs + tile.columns.begin;
}

/// A right operand's tile as one of outputs and inputs.
Tile as_stored(Direction direction, Tile tile) {
  return direction == Direction::forward ? Tile{tile.columns, tile.rows} : tile;
}

}  // namespace

void read_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                 Matrix to) {
  const Tile flat = as_stored(direction, tile);
  const Extent size = unpadded(shape, flat);
  if (size.rows < flat.rows.size || size.columns < flat.columns.size) {
    for (long row = 0; row < tile.rows.size; ++row) std::fill_n(to[row], tile.columns.size, 0.0F);
  }
  const float* const from = filter + offset_of(shape, tap, flat);
  if (direction == Direction::forward) {
    transpose_matrix({from, shape.taps * shape.inputs}, size, to);
  } else {
    copy_matrix({from, shape.taps * shape.inputs}, size, to, false);
  }
}

void prefetch_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                     Prefetch& list) {
  const Tile flat = as_stored(direction, tile);
  list.add({filter + offset_of(shape, tap, flat), shape.taps * shape.inputs}, unpadded(shape, flat));
}

void write_filter(const FilterShape& shape, Matrix from, long tap, Tile tile, float* filter, bool add) {
  copy_matrix(from, unpadded(shape, tile), {filter + offset_of(shape, tap, tile), shape.taps * shape.inputs},
              add);
}

}  // namespace trainer::cpu

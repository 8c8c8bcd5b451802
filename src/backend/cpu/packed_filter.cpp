#include "backend/cpu/packed_filter.hpp"

#include "backend/cpu/copy.hpp"

namespace trainer::cpu {
namespace {

constexpr Extent packing_tile{128, panel_floats};

}  // namespace

PackedFilter::PackedFilter(Workers& workers, const ConvShape& shape, Direction direction)
    : workers_(workers),
      type_(shape.type),
      direction_(direction),
      shape_(shape.filter()),
      layout_(type_, shape_.taps, extent()) {
  workers.reserve(Scratch::shared, layout_.floats());
  workers.reserve(Scratch::tile, packing_tile.rows * packing_tile.columns);
}

void PackedFilter::pack(const float* filter) const {
  const Grid grid{Split::even(extent().rows, packing_tile.rows, line_floats),
                  {extent().columns, panel_floats}};
  workers_.run(shape_.taps * grid.count(), [&](long piece, int thread) {
    const long tap = piece % shape_.taps;
    const Tile tile = grid[piece / shape_.taps];
    const Matrix place = panel({tap, tile.rows}, tile.columns.begin);
    if (type_ == Type::fp32) return read_filter(shape_, filter, tap, direction_, tile, place);
    const Matrix values{workers_.scratch(Scratch::tile, thread), panel_floats};
    read_filter(shape_, filter, tap, direction_, tile, values);
    copy_matrix(deep_columns(type_, values, {tile.rows.size, tile.columns.size}),
                {elements_in(tile.rows.size, type_), tile.columns.size}, place, false);
  });
}

void PackedFilter::multiply(const Task& task, Prefetch& prefetch) const {
  const Span depth = task.slab.depth, columns = task.columns;
  const long channels = direction_ == Direction::forward ? shape_.inputs : shape_.outputs;
  const Matrix values = deep_rows(type_, task.values, {task.rows, depth.size});
  const auto whole_panel = [&](Slab slab, long column) {
    const long rows = columns.size >= panel_floats ? elements_in(slab.depth.size, type_) : 0;
    return std::span<const float>(panel(slab, column).data, rows * panel_floats);
  };
  for (long column = columns.begin; column < columns.end(); column += panel_floats) {
    const bool last = column + panel_floats >= columns.end();
    cpu::multiply({.type = type_,
                   .size = {task.rows, std::min(panel_floats, columns.end() - column)},
                   .depth = elements_in(std::min(depth.size, channels - depth.begin), type_),
                   .a = LeftOperand::rows_of(values),
                   .b = panel(task.slab, column),
                   .c = task.result.from(0, column - columns.begin),
                   .adds = task.adds,
                   .upcoming = last ? whole_panel(task.next, columns.begin)
                                    : whole_panel(task.slab, column + panel_floats)},
                  prefetch);
  }
}

Matrix PackedFilter::panel(Slab slab, long column) const {
  return layout_.panel(workers_.scratch(Scratch::shared), slab.tap, slab.depth.begin, column);
}

}  // namespace trainer::cpu

#include "backend/cpu/gemm/packed_filter.hpp"

#include "backend/cpu/gemm/gemm.hpp"
#include "backend/cpu/runtime/matrix_copy.hpp"

namespace trainer::cpu {
namespace {

constexpr Extent packing_tile{128, panel_floats};

}  // namespace

PackedFilter::PackedFilter(ThreadTeam& team, const FilterShape& shape, ElementType type, Direction direction)
    : team_(team), type_(type), direction_(direction), shape_(shape), layout_(type_, shape_.taps, extent()) {
  team.reserve(Scratch::shared, layout_.floats());
  team.reserve(Scratch::per_thread, packing_tile.rows * packing_tile.columns);
}

void PackedFilter::pack(const float* filter) const {
  const TileGrid grid{Partition::by_size(extent().rows, packing_tile.rows, cache_line_floats),
                      {extent().columns, panel_floats}};
  team_.parallel_for(shape_.taps * grid.count(), [&](long task, int thread) {
    const long tap = task % shape_.taps;
    const Tile tile = grid[task / shape_.taps];
    const Matrix target = panel({tap, tile.rows}, tile.columns.begin);
    if (type_ == ElementType::fp32) return read_filter(shape_, filter, tap, direction_, tile, target);
    const Matrix values{team_.scratch(Scratch::per_thread, thread), panel_floats};
    read_filter(shape_, filter, tap, direction_, tile, values);
    copy_matrix(pack_bf16_columns(type_, values, {tile.rows.size, tile.columns.size}),
                {packed_depth(tile.rows.size, type_), tile.columns.size}, target, false);
  });
}

void PackedFilter::multiply(const Operands& operands, PrefetchQueue& prefetch) const {
  const Interval depth = operands.slice.depth, columns = operands.columns;
  const long channels = direction_ == Direction::forward ? shape_.inputs : shape_.outputs;
  const Matrix values = pack_bf16_rows(type_, operands.values, {operands.rows, depth.size});
  const auto whole_panel = [&](DepthSlice slice, long column) {
    const long rows = columns.size >= panel_floats ? packed_depth(slice.depth.size, type_) : 0;
    return std::span<const float>(panel(slice, column).data, rows * panel_floats);
  };
  for (long column = columns.begin; column < columns.end(); column += panel_floats) {
    const bool last = column + panel_floats >= columns.end();
    gemm({.type = type_,
          .size = {operands.rows, std::min(panel_floats, columns.end() - column)},
          .depth = packed_depth(std::min(depth.size, channels - depth.begin), type_),
          .a = LeftOperand::rows_of(values),
          .b = panel(operands.slice, column),
          .c = operands.result.from(0, column - columns.begin),
          .adds = operands.adds,
          .upcoming = last ? whole_panel(operands.next, columns.begin)
                           : whole_panel(operands.slice, column + panel_floats)},
         prefetch);
  }
}

Matrix PackedFilter::panel(DepthSlice slice, long column) const {
  return layout_.panel(team_.scratch(Scratch::shared), slice.tap, slice.depth.begin, column);
}

}  // namespace trainer::cpu

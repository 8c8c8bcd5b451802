#include "backend/cpu/layers/muon_directions.hpp"

#include <algorithm>
#include <cstring>

#include "backend/cpu/gemm/gemm.hpp"
#include "backend/cpu/gemm/operand_packing.hpp"
#include "backend/cpu/runtime/matrix_copy.hpp"

namespace trainer::cpu {
namespace {

/// Larger tiles would copy less, but compute more of a symmetric result twice.
constexpr long muon_tile_side = 128;
constexpr long muon_tile_depth = 256;
constexpr long muon_left_stride = Matrix::stride_for(muon_tile_depth);
constexpr long muon_tile_stride = Matrix::stride_for(muon_tile_side);

long symmetric_floats(const muon::Filter& filter) {
  return filter.side() * Matrix::stride_for(filter.side());
}

void multiply_by_factor(Matrix matrix, Extent size, float factor) {
  for (long row = 0; row < size.rows; ++row) {
    for (float& value : std::span(matrix[row], size.columns)) value *= factor;
  }
}

void store_with_mirror_image(Matrix from, Tile tile, Matrix to) {
  const auto [rows, columns] = tile;
  copy_matrix(from, {rows.size, columns.size}, to.from(rows.begin, columns.begin));
  if (rows.begin != columns.begin)
    transpose_matrix(from, {rows.size, columns.size}, to.from(columns.begin, rows.begin));
}

}  // namespace

MuonDirections::MuonDirections(ThreadTeam& team, const Plan& plan)
    : team_(team),
      layout_(plan),
      // In shared memory a filter's owner updates it for the node, so nobody else needs its direction.
      group_(plan.node_group == nullptr ? plan.muon_group : nullptr),
      type_(plan.precision == Precision::bf16 ? ElementType::bf16 : ElementType::fp32),
      method_(type_ == ElementType::bf16 ? GemmMethod::bf16 : GemmMethod::fp32),
      workspaces_(filters().size()) {
  const auto tiles_of = [](long rows, long columns) {
    return TileGrid{Partition::by_size(rows, muon_tile_side, cache_line_floats),
                    Partition::by_size(columns, muon_tile_side, cache_line_floats)};
  };
  long floats = 0;
  for (std::size_t i = 0; i < filters().size(); ++i) {
    const muon::Filter& filter = filters()[i];
    if (!filter.is_own) continue;
    workspaces_[i].offset = floats;
    floats += muon::symmetric_operands * symmetric_floats(filter) + padded(filter.range.size);
    const TileGrid square = tiles_of(filter.side(), filter.side()),
                   whole = tiles_of(filter.rows, filter.columns);
    for (long tile = 0; tile < square.count(); ++tile) {
      if (square[tile].columns.begin <= square[tile].rows.begin)
        symmetric_tiles_.push_back({i, square[tile]});
    }
    for (long tile = 0; tile < whole.count(); ++tile) direction_tiles_.push_back({i, whole[tile]});
  }
  if (floats == 0) return;
  team.reserve(Scratch::shared, floats);
  team.reserve(Scratch::per_thread,
               muon_tile_side * muon_left_stride + (muon_tile_depth + muon_tile_side) * muon_tile_stride);
}

void MuonDirections::allocate() {
  if (bytes() > 0) directions_ = team_.allocate_shared(bytes());
}

float* MuonDirections::momentum(std::size_t filter) const {
  return filters()[filter].is_own ? operand(filter, muon::Operand::momentum).data : nullptr;
}

void MuonDirections::set_momentum_norm(std::size_t filter, double norm) {
  workspaces_[filter].normalization = 1 / std::max(static_cast<float>(norm), muon::least_norm);
}

Tensor MuonDirections::direction(std::size_t filter) const {
  const muon::Filter& own = filters()[filter];
  return {directions_.data() + own.offset * bytes_of(type_), padded(own.range.size), type_};
}

void MuonDirections::compute() {
  const long tiles = std::ssize(symmetric_tiles_);
  team_.parallel_for(tiles, [&](long i, int thread) { compute_gram_tile(symmetric_tiles_[i], thread); });
  for (const muon::Product& product : products_) {
    team_.parallel_for(
        tiles, [&](long i, int thread) { compute_product_tile(product, symmetric_tiles_[i], thread); });
  }
  team_.parallel_for(std::ssize(direction_tiles_),
                     [&](long i, int thread) { compute_direction_tile(direction_tiles_[i], thread); });
  if (group_ != nullptr) group_->all_gather(directions_.data(), bytes());
}

Matrix MuonDirections::operand(std::size_t filter, muon::Operand which) const {
  const muon::Filter& own = filters()[filter];
  return {team_.scratch(Scratch::shared) + workspaces_[filter].offset +
              static_cast<int>(which) * symmetric_floats(own),
          which == muon::Operand::momentum ? own.columns : Matrix::stride_for(own.side())};
}

Matrix MuonDirections::multiply(Factor left, Factor right, long depth, Tile tile, int thread) const {
  const auto copy_padded = [](Factor from, Interval rows, Interval columns, Matrix to) {
    if (from.is_transposed) {
      transpose_matrix(from.matrix.from(columns.begin, rows.begin), {columns.size, rows.size}, to);
    } else {
      copy_matrix(from.matrix.from(rows.begin, columns.begin), {rows.size, columns.size}, to);
    }
    for (long row = 0; row < rows.size && columns.size % cache_line_floats != 0; ++row)
      std::fill(to[row] + columns.size, to[row] + padded(columns.size), 0.0F);
  };
  const Matrix a{team_.scratch(Scratch::per_thread, thread), muon_left_stride};
  const Matrix b{a[muon_tile_side], muon_tile_stride}, sums{b[muon_tile_depth], muon_tile_stride};
  const Extent size{tile.rows.size, padded(tile.columns.size)};
  const Partition parts = Partition::by_size(depth, muon_tile_depth, cache_line_floats);
  PrefetchQueue nothing;
  for (long i = 0; i < parts.count(); ++i) {
    const Interval part = parts[i];
    copy_padded(left, tile.rows, part, a);
    copy_padded(right, part, tile.columns, b);
    gemm({.method = method_,
          .size = size,
          .depth = part.size,
          .a = LeftOperand::rows_of(pack_rows(method_, a, {size.rows, part.size}, a)),
          .b = pack_columns(method_, b, {part.size, size.columns}, b),
          .c = sums,
          .adds = i > 0},
         nothing);
  }
  return sums;
}

void MuonDirections::compute_gram_tile(const FilterTile& task, int thread) const {
  const muon::Filter& filter = filters()[task.filter];
  const Matrix x = operand(task.filter, muon::Operand::momentum);
  const Matrix sums = multiply({x, filter.is_tall()}, {x, !filter.is_tall()},
                               std::max(filter.rows, filter.columns), task.tile, thread);
  const float normalization = workspaces_[task.filter].normalization;
  multiply_by_factor(sums, {task.tile.rows.size, task.tile.columns.size}, normalization * normalization);
  store_with_mirror_image(sums, task.tile, operand(task.filter, muon::Operand::gram));
}

void MuonDirections::compute_product_tile(const muon::Product& product, const FilterTile& task,
                                          int thread) const {
  const auto [rows, columns] = task.tile;
  const Matrix left = operand(task.filter, product.left);
  const Matrix sums = multiply({left}, {operand(task.filter, product.right)}, filters()[task.filter].side(),
                               task.tile, thread);
  const float alpha = product.alpha, beta = product.beta;
  for (long row = 0; row < rows.size; ++row) {
    const float* const addend = left[rows.begin + row] + columns.begin;
    float* const sum = sums[row];
    for (long column = 0; column < columns.size; ++column)
      sum[column] = alpha * sum[column] + beta * addend[column];
    if (rows.begin == columns.begin) sum[row] += product.diagonal;
  }
  store_with_mirror_image(sums, task.tile, operand(task.filter, product.result));
}

void MuonDirections::compute_direction_tile(const FilterTile& task, int thread) const {
  const auto [rows, columns] = task.tile;
  const muon::Filter& filter = filters()[task.filter];
  const Factor x{operand(task.filter, muon::Operand::momentum)},
      transform{operand(task.filter, muon::Operand::transform)};
  const Matrix sums = multiply(filter.is_tall() ? x : transform, filter.is_tall() ? transform : x,
                               filter.side(), task.tile, thread);
  multiply_by_factor(sums, {rows.size, columns.size}, workspaces_[task.filter].normalization);
  // A left operand's rows are plain rows of the element type.
  pack_rows(method_, sums, {rows.size, columns.size}, sums);
  const Tensor result{direction(task.filter).data, filter.columns, type_};
  for (long row = 0; row < rows.size; ++row)
    std::memcpy(result.at(rows.begin + row, columns.begin), sums[row], columns.size * bytes_of(type_));
}

}  // namespace trainer::cpu

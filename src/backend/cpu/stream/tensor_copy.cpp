#include "backend/cpu/stream/tensor_copy.hpp"

#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {
namespace {

/// A chunk of this size fits the first-level cache.
constexpr Extent copy_chunk{16, 512};

}  // namespace

TensorCopy::TensorCopy(ThreadTeam& team, long pixels, long channels)
    : team_(team), grid_(choose_tile_grid({pixels, padded(channels)}, copy_chunk.columns, team.threads())) {
  team.reserve(Scratch::per_thread, copy_chunk.rows * grid_.columns.size);
  PartialSums::reserve(team, grid_.rows.count(), channels);
}

void TensorCopy::run(const Source& from, const Sink& to, Visit visit) const {
  team_.parallel_for(grid_.count(), [&](long task, int thread) {
    const Tile tile = grid_[task];
    const Matrix values{team_.scratch(Scratch::per_thread, thread), tile.columns.size};
    for_each_chunk(tile.rows, copy_chunk.rows, [&](Interval rows) {
      from.read_range({rows, tile.columns}, values, visit);
      to.write_range({rows, tile.columns}, values, grid_.row_of(task));
    });
    to.finish_task(grid_, task);
  });
}

}  // namespace trainer::cpu

#include "backend/cpu/conv/gemm_data_pass.hpp"

#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {
namespace {

// A GEMM's operands, and what it prefetches for the next one, should fit a core's second-level cache.
constexpr long max_tile_columns = 512;
constexpr long max_step_depth = 512;

/// Each chunk reads the tile's part of the filter, so a filter that outgrows the cache needs taller chunks.
long rows_in_chunk(long filter_floats) { return filter_floats <= 1 << 17 ? 48 : 96; }

}  // namespace

GemmDataPass::GemmDataPass(ThreadTeam& team, const ConvShape& shape, Direction direction)
    : team_(team),
      type_(shape.type),
      filter_(team, shape.filter(), shape.type, direction),
      grid_(choose_tile_grid({shape.output_pixels(), filter_.extent().columns}, max_tile_columns,
                             team.threads())),
      depth_(Partition::by_size(filter_.extent().rows, max_step_depth, cache_line_floats)),
      chunk_rows_(rows_in_chunk(shape.filter().taps * depth_.total * grid_.columns.size)) {
  const Extent positions{shape.output_height(), shape.output_width()};
  source_indexer_ = {positions, {shape.height, shape.width}, shape.stride};
  sink_indexer_ = {positions, positions};
  if (direction == Direction::backward) std::swap(source_indexer_, sink_indexer_);
  plan_phases(shape, direction);

  team.reserve(Scratch::per_thread,
               chunk_rows_ * (Matrix::stride_for(depth_.size) + Matrix::stride_for(grid_.columns.size)));
  PartialSums::reserve(team, grid_.rows.count(), grid_.columns.total);
}

void GemmDataPass::plan_phases(const ConvShape& shape, Direction direction) {
  const long stride = sink_indexer_.stride;
  for (long p = 0; p < stride * stride; ++p) {
    StridePhase& phase = phases_.emplace_back(StridePhase{{p / stride, p % stride}, {}});
    for (long tap = 0; tap < shape.filter().taps; ++tap) {
      PixelOffset offset = shape.offset_of(tap);
      if (direction == Direction::backward) {
        const PixelOffset input_offset{phase.offset.y - offset.y, phase.offset.x - offset.x};
        if (input_offset.y % stride != 0 || input_offset.x % stride != 0) continue;
        offset = {input_offset.y / stride, input_offset.x / stride};
      }
      for (long d = 0; d < depth_.count(); ++d) phase.steps.push_back({{tap, depth_[d]}, offset});
    }
  }
}

void GemmDataPass::run(const Source& from, const float* filter, const Sink& to) const {
  filter_.pack(filter);
  team_.parallel_for(grid_.count(), [&](long task, int thread) { run_task(task, thread, from, to); });
}

void GemmDataPass::run_task(long task, int thread, const Source& from, const Sink& to) const {
  const Tile tile = grid_[task];
  const Matrix values{team_.scratch(Scratch::per_thread, thread), Matrix::stride_for(depth_.size)};
  const Matrix result{values[chunk_rows_], Matrix::stride_for(tile.columns.size)};
  const Visit visit = tile.columns.begin == 0 ? Visit::first : Visit::again;
  PixelIndexBuffer sources, targets;
  PrefetchQueue prefetch;

  for (const StridePhase& phase : phases_) {
    const std::vector<GemmStep>& steps = phase.steps;
    if (steps.empty() && !to.needs_zeros()) continue;
    for (long row = 0; steps.empty() && row < chunk_rows_; ++row) {
      std::fill_n(result[row], tile.columns.size, 0.0F);
    }
    for_each_chunk(tile.rows, chunk_rows_, [&](Interval rows) {
      const PixelIndices written = sink_indexer_.locate(rows, phase.offset, targets);
      for (auto step = steps.begin(); step != steps.end(); ++step) {
        const Interval depth = step->slice.depth;
        from.read(source_indexer_.locate(rows, step->offset, sources), depth, values, visit);

        prefetch.restart(rows.size * tile.columns.size * packed_depth(depth.size, type_));
        const bool last = step + 1 == steps.end();
        if (last) to.prefetch(written, tile.columns, prefetch);
        const GemmStep& next = last ? steps.front() : step[1];
        const Interval next_rows = last ? next_chunk(rows, tile.rows) : rows;
        from.prefetch(source_indexer_.locate(next_rows, next.offset, sources), next.slice.depth, prefetch);

        filter_.multiply({.values = values,
                          .rows = rows.size,
                          .slice = step->slice,
                          .columns = tile.columns,
                          .result = result,
                          .adds = step != steps.begin(),
                          .next = next.slice},
                         prefetch);
      }
      to.write(written, tile.columns, result, grid_.row_of(task));
    });
  }
}

}  // namespace trainer::cpu

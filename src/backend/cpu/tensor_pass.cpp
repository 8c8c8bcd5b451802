#include "backend/cpu/tensor_pass.hpp"

#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

// A product's operands, and what is fetched for the next, should fit a core's second-level cache.
constexpr long widest_tile = 512;
constexpr long deepest_step = 512;

/// Each chunk reads the tile's part of the filter, so one that does not stay in that cache needs more rows.
long rows_in_chunk(long filter_floats) { return filter_floats <= 1 << 17 ? 48 : 96; }

}  // namespace

TensorPass::TensorPass(Workers& workers, const ConvShape& shape, Direction direction)
    : workers_(workers),
      type_(shape.type),
      filter_(workers, shape, direction),
      grid_(make_grid({shape.output_pixels(), filter_.extent().columns}, widest_tile, workers.threads())),
      depth_(Split::even(filter_.extent().rows, deepest_step, line_floats)),
      chunk_rows_(rows_in_chunk(shape.filter().taps * depth_.total * grid_.columns.size)) {
  const Extent points{shape.output_height(), shape.output_width()};
  from_ = {points, {shape.height, shape.width}, shape.stride};
  to_ = {points, points};
  if (direction == Direction::backward) std::swap(from_, to_);
  plan_phases(shape, direction);

  workers.reserve(Scratch::tile,
                  chunk_rows_ * (Matrix::stride_for(depth_.size) + Matrix::stride_for(grid_.columns.size)));
  Partials::reserve(workers, grid_.rows.count(), grid_.columns.total);
}

void TensorPass::plan_phases(const ConvShape& shape, Direction direction) {
  const long stride = to_.step;
  for (long p = 0; p < stride * stride; ++p) {
    Phase& phase = phases_.emplace_back(Phase{{p / stride, p % stride}, {}});
    for (long tap = 0; tap < shape.filter().taps; ++tap) {
      Offset offset = shape.offset_of(tap);
      if (direction == Direction::backward) {
        const Offset fine{phase.offset.y - offset.y, phase.offset.x - offset.x};
        if (fine.y % stride != 0 || fine.x % stride != 0) continue;
        offset = {fine.y / stride, fine.x / stride};
      }
      for (long d = 0; d < depth_.count(); ++d) phase.steps.push_back({{tap, depth_[d]}, offset});
    }
  }
}

void TensorPass::run(const Source& from, const float* filter, const Sink& to) const {
  filter_.pack(filter);
  workers_.run(grid_.count(), [&](long piece, int thread) { run_piece(piece, thread, from, to); });
}

void TensorPass::run_piece(long piece, int thread, const Source& from, const Sink& to) const {
  const Tile tile = grid_[piece];
  const Matrix values{workers_.scratch(Scratch::tile, thread), Matrix::stride_for(depth_.size)};
  const Matrix result{values[chunk_rows_], Matrix::stride_for(tile.columns.size)};
  const Visit visit = tile.columns.begin == 0 ? Visit::first : Visit::again;
  PixelList sources, targets;
  Prefetch prefetch;

  for (const Phase& phase : phases_) {
    const std::vector<Step>& steps = phase.steps;
    if (steps.empty() && !to.needs_zeros()) continue;
    for (long row = 0; steps.empty() && row < chunk_rows_; ++row)
      std::fill_n(result[row], tile.columns.size, 0.0F);
    for_chunks(tile.rows, chunk_rows_, [&](Span rows) {
      const Pixels written = to_.locate(rows, phase.offset, targets);
      for (auto step = steps.begin(); step != steps.end(); ++step) {
        const Span depth = step->slab.depth;
        from.read(from_.locate(rows, step->offset, sources), depth, values, visit);

        prefetch.restart(rows.size * tile.columns.size * elements_in(depth.size, type_));
        const bool last = step + 1 == steps.end();
        if (last) to.prefetch(written, tile.columns, prefetch);
        const Step& next = last ? steps.front() : step[1];
        const Span next_rows = last ? following(rows, tile.rows) : rows;
        from.prefetch(from_.locate(next_rows, next.offset, sources), next.slab.depth, prefetch);

        filter_.multiply({.values = values,
                          .rows = rows.size,
                          .slab = step->slab,
                          .columns = tile.columns,
                          .result = result,
                          .adds = step != steps.begin(),
                          .next = next.slab},
                         prefetch);
      }
      to.write(written, tile.columns, result, grid_.row_of(piece));
    });
  }
}

}  // namespace trainer::cpu

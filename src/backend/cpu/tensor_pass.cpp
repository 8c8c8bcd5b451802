#include "backend/cpu/tensor_pass.hpp"

#include "backend/cpu/copy.hpp"
#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

// A product's operands, and what is fetched for the next, should fit a core's second-level cache.
constexpr long widest_tile = 512;
constexpr long deepest_step = 512;
constexpr Extent packing_tile{128, panel_floats};

/// Each chunk reads the tile's part of the filter, so one that does not stay in that cache needs more rows.
long rows_in_chunk(long filter_floats) { return filter_floats <= 1 << 17 ? 48 : 96; }

}  // namespace

TensorPass::TensorPass(Workers& workers, const ConvShape& shape, Direction direction)
    : workers_(workers),
      type_(shape.type),
      direction_(direction),
      filter_(shape.filter()),
      packed_(type_, filter_.taps, filter_.extent(direction)),
      grid_(make_grid({shape.output_pixels(), filter_.extent(direction).columns}, widest_tile,
                      workers.threads())),
      depth_(Split::even(filter_.extent(direction).rows, deepest_step, line_floats)),
      chunk_rows_(rows_in_chunk(filter_.taps * depth_.total * grid_.columns.size)) {
  const Extent points{shape.output_height(), shape.output_width()};
  from_ = {points, {shape.height, shape.width}, shape.stride};
  to_ = {points, points};
  if (direction == Direction::backward) std::swap(from_, to_);
  plan_phases(shape);

  workers.reserve(Scratch::shared, packed_.floats());
  workers.reserve(Scratch::tile, packing_tile.rows * packing_tile.columns);
  workers.reserve(Scratch::tile,
                  chunk_rows_ * (Matrix::stride_for(depth_.size) + Matrix::stride_for(grid_.columns.size)));
  Partials::reserve(workers, grid_.rows.count(), grid_.columns.total);
}

void TensorPass::plan_phases(const ConvShape& shape) {
  const long stride = to_.step;
  for (long p = 0; p < stride * stride; ++p) {
    Phase& phase = phases_.emplace_back(Phase{{p / stride, p % stride}, {}});
    for (long tap = 0; tap < filter_.taps; ++tap) {
      Offset offset = shape.offset_of(tap);
      if (direction_ == Direction::backward) {
        const Offset fine{phase.offset.y - offset.y, phase.offset.x - offset.x};
        if (fine.y % stride != 0 || fine.x % stride != 0) continue;
        offset = {fine.y / stride, fine.x / stride};
      }
      for (long d = 0; d < depth_.count(); ++d) phase.steps.push_back({tap, offset, depth_[d]});
    }
  }
}

void TensorPass::run(const Source& from, const float* filter, const Sink& to) const {
  pack(filter);
  workers_.run(grid_.count(), [&](long piece, int thread) { run_piece(piece, thread, from, to); });
}

void TensorPass::pack(const float* filter) const {
  const Extent extent = filter_.extent(direction_);
  const Grid grid{Split::even(extent.rows, packing_tile.rows, line_floats), {extent.columns, panel_floats}};
  workers_.run(filter_.taps * grid.count(), [&](long piece, int thread) {
    const long tap = piece % filter_.taps;
    const Tile tile = grid[piece / filter_.taps];
    const Matrix panel =
        packed_.panel(workers_.scratch(Scratch::shared), tap, tile.rows.begin, tile.columns.begin);
    if (type_ == Type::fp32) return read_filter(filter_, filter, tap, direction_, tile, panel);
    const Matrix values{workers_.scratch(Scratch::tile, thread), panel_floats};
    read_filter(filter_, filter, tap, direction_, tile, values);
    copy_matrix(deep_columns(type_, values, {tile.rows.size, tile.columns.size}),
                {elements_in(tile.rows.size, type_), tile.columns.size}, panel, false);
  });
}

Matrix TensorPass::panel(const Step& step, long column) const {
  return packed_.panel(workers_.scratch(Scratch::shared), step.tap, step.depth.begin, column);
}

void TensorPass::multiply_panels(const Step& step, const Step& next, Span columns, Product product,
                                 Prefetch& prefetch) const {
  const long channels = direction_ == Direction::forward ? filter_.inputs : filter_.outputs;
  product.depth = elements_in(std::min(step.depth.size, channels - step.depth.begin), type_);
  for (long column = columns.begin; column < columns.end(); column += panel_floats) {
    product.size.columns = std::min(panel_floats, columns.end() - column);
    product.b = panel(step, column);
    if (columns.size >= panel_floats) {
      const bool last = column + panel_floats >= columns.end();
      product.upcoming = {
          (last ? panel(next, columns.begin) : panel(step, column + panel_floats)).data,
          static_cast<std::size_t>(elements_in((last ? next : step).depth.size, type_) * panel_floats)};
    }
    multiply(product, prefetch);
    product.c = product.c.from(0, panel_floats);
  }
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
        from.read(from_.locate(rows, step->offset, sources), step->depth, values, visit);

        prefetch.clear();
        const bool last = step + 1 == steps.end();
        if (last) to.prefetch(written, tile.columns, prefetch);
        const Step& next = last ? steps.front() : step[1];
        const Span next_rows = last ? following(rows, tile.rows) : rows;
        from.prefetch(from_.locate(next_rows, next.offset, sources), next.depth, prefetch);

        multiply_panels(*step, next, tile.columns,
                        {.type = type_,
                         .size = {rows.size},
                         .a = LeftOperand::rows_of(deep_rows(type_, values, {rows.size, step->depth.size})),
                         .c = result,
                         .adds = step != steps.begin()},
                        prefetch);
      }
      to.write(written, tile.columns, result, grid_.row_of(piece));
    });
  }
}

}  // namespace trainer::cpu

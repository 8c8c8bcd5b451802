#include "backend/cpu/winograd.hpp"

#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

constexpr Extent largest_filter_tile{128, 128};
constexpr long filter_chunk_blocks = 32;
/// Outputs whose gradients go from points to taps together.
constexpr long filter_group_rows = 4;

/// Few blocks keep the planes in cache, but a large filter needs many to repay reading or transforming it.
long blocks_in_chunk(const WinogradFilter& filter) {
  constexpr long fewest = 18, most = 66;
  return filter.is_stored() ? std::clamp(round_up(filter.extent().rows / 6, 6), fewest, most) : most;
}

}  // namespace

WinogradTensorPass::WinogradTensorPass(Workers& workers, const ConvShape& shape, Direction direction)
    : workers_(workers),
      blocks_(shape),
      filter_(workers, shape.filter(), direction, blocks_),
      grid_(make_grid({blocks_.count(), filter_.extent().columns}, filter_.largest_step().columns,
                      workers.threads(), filter_.cost_in_rows())),
      depth_(Split::even(filter_.extent().rows, filter_.largest_step().rows, line_floats)),
      chunk_blocks_(std::min(grid_.rows.size, blocks_in_chunk(filter_))) {
  workers.reserve(Scratch::tile, blocks_.floats_in({chunk_blocks_, depth_.size}) +
                                     blocks_.floats_in({chunk_blocks_, grid_.columns.size}) +
                                     std::max(Blocks::work_floats(std::max(depth_.size, grid_.columns.size)),
                                              filter_.work_floats()));
  Partials::reserve(workers, grid_.rows.count(), grid_.columns.total);
}

void WinogradTensorPass::run(const Source& from, const float* filter, const Sink& to) const {
  filter_.prepare(filter);
  workers_.run(grid_.count(), [&](long piece, int thread) { run_piece(piece, thread, from, filter, to); });
}

void WinogradTensorPass::run_piece(long piece, int thread, const Source& from, const float* filter,
                                   const Sink& to) const {
  const Tile tile = grid_[piece];
  const Split panels{tile.columns.size, panel_floats};
  const Planes values(workers_.scratch(Scratch::tile, thread), {chunk_blocks_, depth_.size});
  const Planes results(values[blocks_.points()].data, {chunk_blocks_, tile.columns.size});
  float* const work = results[blocks_.points()].data;
  Prefetch prefetch;

  for_chunks(tile.rows, chunk_blocks_, [&](Span chunk) {
    for (long step = 0; step < depth_.count(); ++step) {
      const Span depth = depth_[step];
      blocks_.to_planes(from, Transform::input, {chunk, depth}, work, values);

      prefetch.restart(blocks_.points() * chunk.size * tile.columns.size * depth.size);
      const bool last = step + 1 == depth_.count();
      const Tile next = last ? Tile{following(chunk, tile.rows), depth_[0]} : Tile{chunk, depth_[step + 1]};
      if (last) blocks_.prefetch(to, {chunk, tile.columns}, false, prefetch);
      blocks_.prefetch(from, next, true, prefetch);
      if (next.rows.size > 0) filter_.prefetch(filter, {next.columns, tile.columns}, prefetch);

      for (long panel = 0; panel < panels.count(); ++panel) {
        const Span columns = panels[panel];
        const Planes weights =
            filter_.panel(filter, {depth, {tile.columns.begin + columns.begin, columns.size}}, work);
        const bool is_far = filter_.is_stored() && columns.size == panel_floats;
        for (long point = 0; point < blocks_.points(); ++point) {
          const long upcoming = is_far && point + 1 < blocks_.points() ? depth.size * panel_floats : 0;
          multiply({.size = {chunk.size, columns.size},
                    .depth = depth.size,
                    .a = LeftOperand::rows_of(values[point]),
                    .b = weights[point],
                    .c = results[point].from(0, columns.begin),
                    .adds = step > 0,
                    .upcoming = {weights[point + 1].data, static_cast<std::size_t>(upcoming)}},
                   prefetch);
        }
      }
    }
    blocks_.from_planes(results, {chunk, tile.columns}, work, to, grid_.row_of(piece));
  });
}

WinogradFilterPass::WinogradFilterPass(Workers& workers, const ConvShape& shape)
    : workers_(workers),
      filter_(shape.filter()),
      blocks_(shape),
      cut_(workers, filter_.size(), filter_.extent(Direction::backward), blocks_.count(),
           largest_filter_tile) {
  const Extent tile = cut_.largest_tile();
  workers.reserve(Scratch::tile, blocks_.floats_in({filter_chunk_blocks, tile.rows}) +
                                     blocks_.floats_in({filter_chunk_blocks, tile.columns}) +
                                     blocks_.floats_in(tile) +
                                     Blocks::work_floats(std::max(tile.rows, tile.columns)));
}

void WinogradFilterPass::run(const Source& input, const Source& output_gradient, float* filter_gradient,
                             bool add) const {
  cut_.run(filter_gradient, add, [&](Tile tile, Span slice, int thread, float* gradient, bool adds) {
    const Extent size{tile.rows.size, tile.columns.size};
    const Planes gradients(workers_.scratch(Scratch::tile, thread), {filter_chunk_blocks, size.rows});
    const Planes values(gradients[blocks_.points()].data, {filter_chunk_blocks, size.columns});
    const Planes sums(values[blocks_.points()].data, size);
    float* const work = sums[blocks_.points()].data;
    Prefetch prefetch;

    for_chunks(slice, filter_chunk_blocks, [&](Span chunk) {
      blocks_.to_planes(output_gradient, Transform::output_gradient, {chunk, tile.rows}, work, gradients);
      blocks_.to_planes(input, Transform::input, {chunk, tile.columns}, work, values);
      prefetch.restart(blocks_.points() * size.rows * size.columns * chunk.size);
      blocks_.prefetch(output_gradient, {following(chunk, slice), tile.rows}, false, prefetch);
      blocks_.prefetch(input, {following(chunk, slice), tile.columns}, true, prefetch);
      for (long point = 0; point < blocks_.points(); ++point) {
        multiply({.size = size,
                  .depth = chunk.size,
                  .a = LeftOperand::columns_of(gradients[point]),
                  .b = values[point],
                  .c = sums[point],
                  .adds = chunk.begin > slice.begin},
                 prefetch);
      }
    });

    write_tile(sums, tile, work, gradient, adds);
  });
}

void WinogradFilterPass::write_tile(Planes sums, Tile tile, float* work, float* gradient, bool add) const {
  const Span outputs{tile.rows.begin, std::min(tile.rows.size, filter_.outputs - tile.rows.begin)};
  const Planes by_tap(work, {filter_group_rows, tile.columns.size});
  Prefetch prefetch;
  for_chunks(outputs, filter_group_rows, [&](Span rows) {
    prefetch.restart();
    for (long tap = 0; tap < filter_.taps; ++tap) {
      prefetch_filter(filter_, gradient, tap, Direction::backward, {following(rows, outputs), tile.columns},
                      prefetch);
    }
    prefetch.fetch_all();
    for (long row = 0; row < rows.size; ++row) {
      transform(Transform::filter_gradient, blocks_.side(), sums.across(rows.begin - outputs.begin + row),
                tile.columns.size, by_tap.across(row));
    }
    for (long tap = 0; tap < filter_.taps; ++tap)
      write_filter(filter_, by_tap[tap], tap, {rows, tile.columns}, gradient, add);
  });
}

}  // namespace trainer::cpu

#include "backend/cpu/conv/grouped/passes.hpp"

#include "backend/cpu/gemm/gemm.hpp"
#include "backend/cpu/gemm/operand_packing.hpp"
#include "backend/cpu/runtime/matrix_copy.hpp"
#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {
namespace {

using Side = GroupedLayout::Side;
using Positions = GroupedLayout::Positions;

constexpr long window_side = 3, window_taps = 9;

Positions positions_of(Interval results, long step) { return {results.begin * step, results.size, step}; }

long blocks_in_task(const GroupedLayout& layout) {
  return ceil_div(GroupedLayout::task_channels, layout.block());
}

}  // namespace

GroupedDataPass::GroupedDataPass(ThreadTeam& team, const ConvShape& shape, Direction direction)
    : team_(team),
      layout_(shape),
      is_forward_(direction == Direction::forward),
      step_(is_forward_ ? shape.stride : 1) {
  const long block = layout_.block();
  grid_.columns = Partition::by_size(shape.outputs, blocks_in_task(layout_) * block, block);
  grid_.rows = Partition::by_count(layout_.positions() / step_,
                                   ceil_div(team.target_task_count(), grid_.columns.count()));
  team.reserve(Scratch::packed_filters, shape.outputs * window_taps * block);
  team.reserve(Scratch::per_thread, GroupedLayout::chunk_positions * Matrix::stride_for(grid_.columns.size) +
                                        layout_.windows_floats(step_, grid_.columns.size));
  PartialSums::reserve(team, grid_.rows.count(), grid_.columns.total);
}

Matrix GroupedDataPass::packed_block(Filter filter, long first_channel) const {
  return {filter.packed + first_channel * window_taps * layout_.block(), layout_.block()};
}

Tasks GroupedDataPass::pack(Filter filter) const {
  return {layout_.shape().outputs / layout_.block(), [this, filter](long index, int) {
            const long block = layout_.block(), width = layout_.shape().filter().inputs;
            const Matrix packed = packed_block(filter, index * block);
            if (width < block) std::fill_n(packed.data, window_taps * block * block, 0.0F);
            const float* weight = filter.weights + index * block * window_taps * width;
            for (long output = 0; output < block; ++output) {
              const long first_input = output / width * width;
              for (long tap = 0; tap < window_taps; ++tap, weight += width) {
                if (is_forward_) {
                  for (long i = 0; i < width; ++i) packed[tap * block + first_input + i][output] = weight[i];
                } else {
                  std::copy_n(weight, width, packed[(window_taps - 1 - tap) * block + output] + first_input);
                }
              }
            }
            pack_columns(layout_.method(), packed, {window_taps * block, block}, packed);
          }};
}

Tasks GroupedDataPass::tasks(const Source& from, Filter filter, const Sink& to) const {
  return {grid_.count(),
          [this, &from, filter, &to](long task, int thread) { run_task(task, thread, from, filter, to); }};
}

void GroupedDataPass::run_task(long task, int thread, const Source& from, Filter filter,
                               const Sink& to) const {
  const Interval channels = grid_[task].columns;
  const long block = layout_.block(), depth = window_side * block;
  const GemmMethod method = layout_.method();
  const Side read = is_forward_ ? Side::input : Side::output,
             written = is_forward_ ? Side::output : Side::input;
  const Matrix result{team_.scratch(Scratch::per_thread, thread), Matrix::stride_for(channels.size)};
  float* const windows = result[GroupedLayout::chunk_positions];
  PrefetchQueue prefetch;
  for_each_chunk(grid_[task].rows, GroupedLayout::chunk_positions, [&](Interval rows) {
    const Positions centres = positions_of(rows, step_);
    layout_.read_windows(from, read, centres, channels, method, windows);
    prefetch.restart(rows.size * channels.size * window_taps * block);
    layout_.prefetch(to, written, centres, channels, prefetch);
    layout_.prefetch(from, read, layout_.windows(positions_of(next_chunk(rows, grid_[task].rows), step_)),
                     channels, prefetch);
    for (long column = 0; column < channels.size; column += block) {
      for (long row = 0; row < window_side; ++row) {
        gemm({.method = method,
              .size = {rows.size, block},
              .depth = depth,
              .a = LeftOperand::rows_of(layout_.window_row(windows, centres, method, column / block, row)),
              .b = packed_block(filter, channels.begin + column).from(packed_depth(row * depth, method), 0),
              .c = result.from(0, column),
              .adds = row > 0},
             prefetch);
      }
    }
    layout_.for_each_part(written, centres, [&](PixelIndices pixels, long) {
      const long first =
          std::ranges::find_if(pixels, [](long pixel) { return pixel != no_pixel; }) - pixels.begin();
      if (first < rows.size)
        to.write(pixels.subspan(first), channels, result.from(first, 0), grid_.row_of(task));
    });
  });
  to.finish_task(grid_, task);
}

GroupedFilterPass::GroupedFilterPass(ThreadTeam& team, const ConvShape& shape)
    : team_(team),
      layout_(shape),
      split_k_(team, shape.filter().size(),
               {shape.outputs / layout_.block() * cache_line_floats, cache_line_floats},
               layout_.positions() / shape.stride,
               {{blocks_in_task(layout_) * cache_line_floats, cache_line_floats}}) {
  const long channels = channels_of({0, split_k_.largest_tile().rows}).size;
  team.reserve(
      Scratch::per_thread,
      GroupedLayout::chunk_positions * Matrix::stride_for(channels) +
          (channels * window_taps + GroupedLayout::chunk_positions / 2 * window_side) * layout_.block() +
          layout_.windows_floats(shape.stride, channels));
}

Interval GroupedFilterPass::channels_of(Interval rows) const {
  return {rows.begin / cache_line_floats * layout_.block(), rows.size / cache_line_floats * layout_.block()};
}

Tasks GroupedFilterPass::tasks(const BackwardOperands& operands) const {
  return {split_k_.task_count(), [this, &operands](long index, int thread) {
            run_task(split_k_.task(index, operands.filter_gradient), thread, operands);
          }};
}

void GroupedFilterPass::run_task(const SplitK::Task& task, int thread,
                                 const BackwardOperands& operands) const {
  const Interval channels = channels_of(task.tile.rows);
  const long block = layout_.block(), step = layout_.shape().stride, width = layout_.shape().filter().inputs;
  const Matrix gradients{team_.scratch(Scratch::per_thread, thread), Matrix::stride_for(channels.size)};
  const Matrix sums{gradients[GroupedLayout::chunk_positions], window_taps * block};
  const Matrix pairs{sums[channels.size], window_side * block};
  float* const windows = pairs[GroupedLayout::chunk_positions / 2];
  const GemmMethod method = layout_.method();
  PrefetchQueue prefetch;
  for_each_chunk(task.slice, GroupedLayout::chunk_positions, [&](Interval terms) {
    const Positions centres = positions_of(terms, step),
                    next = positions_of(next_chunk(terms, task.slice), step);
    layout_.for_each_part(Side::output, centres, [&](PixelIndices pixels, long) {
      operands.output_gradient.read(pixels, channels, gradients, Visit::again);
    });
    pack_columns(method, gradients, {terms.size, channels.size}, gradients);
    layout_.read_windows(operands.input, Side::input, centres, channels, GemmMethod::fp32, windows);
    prefetch.restart(terms.size * channels.size * window_taps * block);
    layout_.prefetch(operands.output_gradient, Side::output, next, channels, prefetch);
    layout_.prefetch(operands.input, Side::input, layout_.windows(next), channels, prefetch);
    for (long column = 0; column < channels.size; column += block) {
      for (long row = 0; row < window_side; ++row) {
        const Matrix inputs = layout_.window_row(windows, centres, GemmMethod::fp32, column / block, row);
        gemm({.method = method,
              .size = {block, window_side * block},
              .depth = terms.size,
              .a = LeftOperand::columns_of(gradients.from(0, column)),
              .b = pack_columns(method, inputs, {terms.size, window_side * block}, pairs),
              .c = sums.from(column, row * window_side * block),
              .adds = terms.begin > task.slice.begin},
             prefetch);
      }
    }
  });
  for (long output = 0; output < channels.size; ++output) {
    copy_matrix({sums[output] + output % block / width * width, block}, {window_taps, width},
                {task.result.data + (channels.begin + output) * window_taps * width, width}, task.result.add);
  }
}

}  // namespace trainer::cpu

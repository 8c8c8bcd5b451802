// Divides work into tasks. The division depends on the shapes and the thread count, never on which thread
// takes which task, and partial sums belong to tasks. Dynamic scheduling therefore gives the same bits on
// every run.
#pragma once

#include <algorithm>
#include <vector>

namespace trainer::cpu {

constexpr long ceil_div(long value, long divisor) { return (value + divisor - 1) / divisor; }
constexpr long round_up(long value, long multiple) { return ceil_div(value, multiple) * multiple; }

/// A cache line holds this many floats, and so does the widest vector.
inline constexpr long cache_line_floats = 16;
/// A panel is the group of a GEMM's columns that share the registers, and that a packed filter keeps
/// together.
inline constexpr long panel_floats = 4 * cache_line_floats;

/// Tensors pad their channels with zeros to whole cache lines, so that no loop has a remainder.
constexpr long padded(long channels) { return round_up(channels, cache_line_floats); }

struct Interval {
  long begin = 0;
  long size = 0;

  long end() const { return begin + size; }
};

/// Divides [0, total) into parts of `size`. Only the last part may be smaller.
struct Partition {
  long total = 1;
  long size = 1;

  /// Makes parts of about `limit` or less that are as even as a size divisible by `multiple` allows.
  static Partition by_size(long total, long limit, long multiple = 1) {
    return {total, std::min(total, round_up(ceil_div(total, ceil_div(total, limit)), multiple))};
  }
  /// Makes at most `parts` parts.
  static Partition by_count(long total, long parts, long multiple = 1) {
    return by_size(total, ceil_div(total, parts), multiple);
  }

  long count() const { return ceil_div(total, size); }
  Interval operator[](long part) const { return {part * size, std::min(size, total - part * size)}; }
};

/// Calls work(chunk) for nearly equal chunks of `interval`, each of size `limit` or less.
template <typename Work>
void for_each_chunk(Interval interval, long limit, const Work& work) {
  const Partition chunks = Partition::by_size(interval.size, limit);
  for (long i = 0; i < chunks.count(); ++i) work(Interval{interval.begin + chunks[i].begin, chunks[i].size});
}

/// Returns the chunk after `chunk`, which is empty at the end of `all`.
inline Interval next_chunk(Interval chunk, Interval all) {
  return {chunk.end(), std::min(chunk.size, all.end() - chunk.end())};
}

struct Tile {
  Interval rows;
  Interval columns;
};

struct TileGrid {
  Partition rows;
  Partition columns;

  long count() const { return rows.count() * columns.count(); }
  long row_of(long tile) const { return tile / columns.count(); }
  Tile operator[](long tile) const { return {rows[row_of(tile)], columns[tile % columns.count()]}; }
};

/// The tasks of one pass of a convolution: `slices` tasks for each tile of `grid`.
struct TaskGrid {
  TileGrid grid;
  long slices = 1;
};

struct Extent {
  long rows = 0;
  long columns = 0;
};

/// Each thread gets several tasks, so that one which shares its core with the loader or MPI delays no other.
constexpr long max_tasks_per_thread(long threads) { return threads == 1 ? 1 : threads <= 8 ? 8 : 4; }

/// Returns the time that equal tasks take, in units of one task, with an allowance for a slow thread.
constexpr double estimated_waves(long tasks, long threads) {
  return ceil_div(tasks, threads) + (threads == 1 ? 0 : 0.25);
}

/// Reading one operand costs a GEMM about as much as this many more columns of the other.
inline constexpr long operand_read_cost = 12;
/// Reading a packed filter costs a GEMM about as much as this many more rows.
inline constexpr long stored_filter_cost = 3;

/// Lists the candidate partitions of padded columns, from a width of `widest` down. A part consists of whole
/// panels or lies within one.
std::vector<Partition> column_partitions(long columns, long widest);

/// Chooses the tiles of a padded matrix with which `threads` threads should finish a GEMM soonest. Each tile
/// reads its columns of the filter, which costs about as much as `filter_cost` more rows.
TileGrid choose_tile_grid(Extent matrix, long widest, long threads, long filter_cost = stored_filter_cost);

}  // namespace trainer::cpu

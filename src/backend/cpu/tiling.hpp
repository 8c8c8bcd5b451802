// How work is cut up. A cut depends on shapes and the thread count, never on which thread takes which
// piece, and partial sums belong to pieces. That is why dynamic scheduling repeats bit for bit.
#pragma once

#include <algorithm>
#include <vector>

namespace trainer::cpu {

constexpr long ceil_div(long value, long divisor) { return (value + divisor - 1) / divisor; }
constexpr long round_up(long value, long multiple) { return ceil_div(value, multiple) * multiple; }

/// Floats in a cache line, and in the widest vector.
inline constexpr long line_floats = 16;
/// The columns of a product that share the registers, and that a packed filter keeps together.
inline constexpr long panel_floats = 4 * line_floats;

/// Tensors pad their channels with zeros to whole lines, so that no loop has a remainder.
constexpr long padded(long channels) { return round_up(channels, line_floats); }

struct Span {
  long begin = 0;
  long size = 0;

  long end() const { return begin + size; }
};

/// [0, total) in pieces of `size`. Only the last may be smaller.
struct Split {
  long total = 1;
  long size = 1;

  /// As even as pieces of about `limit` can be when their size is a multiple of `multiple`.
  static Split even(long total, long limit, long multiple = 1) {
    return {total, std::min(total, round_up(ceil_div(total, ceil_div(total, limit)), multiple))};
  }
  /// At most `pieces` of them.
  static Split into(long total, long pieces, long multiple = 1) {
    return even(total, ceil_div(total, pieces), multiple);
  }

  long count() const { return ceil_div(total, size); }
  Span operator[](long piece) const { return {piece * size, std::min(size, total - piece * size)}; }
};

/// Calls work(chunk) for even chunks of `span`, of at most `limit` each.
template <typename Work>
void for_chunks(Span span, long limit, const Work& work) {
  const Split chunks = Split::even(span.size, limit);
  for (long i = 0; i < chunks.count(); ++i) work(Span{span.begin + chunks[i].begin, chunks[i].size});
}

/// The chunk after `chunk`, which is empty at the end of `all`.
inline Span following(Span chunk, Span all) {
  return {chunk.end(), std::min(chunk.size, all.end() - chunk.end())};
}

struct Tile {
  Span rows;
  Span columns;
};

struct Grid {
  Split rows;
  Split columns;

  long count() const { return rows.count() * columns.count(); }
  long row_of(long tile) const { return tile / columns.count(); }
  Tile operator[](long tile) const { return {rows[row_of(tile)], columns[tile % columns.count()]}; }
};

struct Extent {
  long rows = 0;
  long columns = 0;
};

/// Pieces for each thread, enough that one which shares its core with the loader or MPI holds nobody up.
constexpr long most_rounds(long threads) { return threads == 1 ? 1 : threads <= 8 ? 8 : 4; }

/// The time that equal pieces take, in pieces, with an allowance for a thread that falls behind.
constexpr double rounds_taken(long pieces, long threads) {
  return ceil_div(pieces, threads) + (threads == 1 ? 0 : 0.25);
}

/// Reading an operand costs a product about as much as this many more columns of the other.
inline constexpr long reading_cost = 12;
/// Reading a filter that is ready costs about as much as this many more rows.
inline constexpr long stored_filter_cost = 3;

/// The ways to cut padded columns, from `widest` down. A piece is whole panels or lies within one.
std::vector<Split> column_splits(long columns, long widest);

/// The tiles of a padded matrix with which `threads` should finish a product soonest. Each tile reads its
/// columns of the filter, which costs about as much as `filter_cost` more rows.
Grid make_grid(Extent matrix, long widest, long threads, long filter_cost = stored_filter_cost);

}  // namespace trainer::cpu

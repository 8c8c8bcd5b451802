// How work is cut up. A cut depends on shapes and the thread count, never on which thread takes which
// piece, and partial sums belong to pieces. That is why dynamic scheduling repeats bit for bit.
#pragma once

#include <algorithm>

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

/// About `wanted` tiles of at most `largest`, or fewer if they would be too small to fill a kernel's
/// registers. The matrix is padded; a tile's columns are whole panels or lie within one.
Grid make_grid(Extent matrix, Extent largest, long wanted);

}  // namespace trainer::cpu

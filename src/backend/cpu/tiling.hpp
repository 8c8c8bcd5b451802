// How work is cut up. A cut depends on shapes and the thread count, never on which thread takes which
// piece, and partial sums belong to pieces. That is why dynamic scheduling repeats bit for bit.
#pragma once

#include <algorithm>

namespace trainer::cpu {

constexpr long ceil_div(long value, long divisor) { return (value + divisor - 1) / divisor; }
constexpr long round_up(long value, long multiple) { return ceil_div(value, multiple) * multiple; }

/// Floats in a cache line, and in the widest vector.
inline constexpr long line_floats = 16;

struct Span {
  long begin = 0;
  long size = 0;

  long end() const { return begin + size; }
};

/// [0, total) in pieces of `size`. Only the last may be smaller.
struct Split {
  long total = 1;
  long size = 1;

  static Split whole(long total) { return {total, total}; }
  /// As even as pieces of about `limit` can be when their size is a multiple of `multiple`.
  static Split even(long total, long limit, long multiple = 1) {
    return {total, std::min(total, round_up(ceil_div(total, ceil_div(total, limit)), multiple))};
  }

  long count() const { return ceil_div(total, size); }
  Span operator[](long piece) const { return {piece * size, std::min(size, total - piece * size)}; }
};

struct Tile {
  Span rows;
  Span columns;

  /// Of its first element, in a row-major matrix.
  long offset(long stride) const { return rows.begin * stride + columns.begin; }
};

struct Grid {
  Split rows;
  Split columns;

  long count() const { return rows.count() * columns.count(); }
  Tile operator[](long tile) const { return {rows[tile / columns.count()], columns[tile % columns.count()]}; }
};

struct Extent {
  long rows = 0;
  long columns = 0;
};

/// Tiles of at most `largest`, made smaller until there are `wanted` of them or they are too small to
/// fill a kernel's registers.
Grid make_grid(Extent matrix, Extent largest, long wanted);

}  // namespace trainer::cpu

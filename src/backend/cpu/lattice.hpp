#pragma once

#include <array>

#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

struct Offset {
  long y = 0;
  long x = 0;
};

/// Room for a list of Pixels.
using PixelList = std::array<long, most_pixels>;

/// Points in rows and columns on each image of a tensor, numbered through the batch. Point (y, x) stands on
/// pixel (y, x) * step + offset.
struct Lattice {
  Extent points;
  Extent image;
  long step = 1;

  /// For each of `numbers`, the `side` x `side` pixels from that one on.
  Pixels locate(Span numbers, Offset offset, PixelList& list, long side = 1) const {
    long first_row = numbers.begin / (points.rows * points.columns) * image.rows;
    long y = numbers.begin / points.columns % points.rows;
    long x = numbers.begin % points.columns;
    long* next = list.data();
    for (long i = 0; i < numbers.size; ++i) {
      for (long row = y * step + offset.y, down = 0; down < side; ++row, ++down) {
        for (long column = x * step + offset.x, across = 0; across < side; ++column, ++across) {
          const bool inside = row >= 0 && row < image.rows && column >= 0 && column < image.columns;
          *next++ = inside ? (first_row + row) * image.columns + column : no_pixel;
        }
      }
      if (++x < points.columns) continue;
      x = 0;
      if (++y < points.rows) continue;
      y = 0;
      first_row += image.rows;
    }
    return {list.data(), next};
  }
};

}  // namespace trainer::cpu

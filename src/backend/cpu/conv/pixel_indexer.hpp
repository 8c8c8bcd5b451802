#pragma once

#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

struct PixelOffset {
  long y = 0;
  long x = 0;
};

/// Maps positions on a strided grid to the pixels of a tensor. Every image has the same grid, and positions
/// are numbered through the whole batch. Position (y, x) lies on pixel (y, x) * stride + offset.
struct PixelIndexer {
  Extent positions;
  Extent image;
  long stride = 1;

  /// For each position in `range`, lists the `side` x `side` pixels whose top left corner lies on it.
  PixelIndices locate(Interval range, PixelOffset offset, PixelIndexBuffer& buffer, long side = 1) const {
    if (stride == 1 && side == 1 && offset.y == 0 && offset.x == 0) return consecutive_pixels(range, buffer);
    long first_row = range.begin / (positions.rows * positions.columns) * image.rows;
    long y = range.begin / positions.columns % positions.rows;
    long x = range.begin % positions.columns;
    long* next = buffer.data();
    for (long i = 0; i < range.size; ++i) {
      for (long row = y * stride + offset.y, dy = 0; dy < side; ++row, ++dy) {
        for (long column = x * stride + offset.x, dx = 0; dx < side; ++column, ++dx) {
          const bool inside = row >= 0 && row < image.rows && column >= 0 && column < image.columns;
          *next++ = inside ? (first_row + row) * image.columns + column : no_pixel;
        }
      }
      if (++x < positions.columns) continue;
      x = 0;
      if (++y < positions.rows) continue;
      y = 0;
      first_row += image.rows;
    }
    return {buffer.data(), next};
  }
};

}  // namespace trainer::cpu

#pragma once

#include <memory>

#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// How a matrix lies in memory: `stride` floats from row to row or, if transposed, from column to column.
struct Storage {
  long stride = 0;
  bool transposed = false;
};

/// C = A B or C += A B for any tile of `grid` and any piece of `depth`.
struct ProductShape {
  Grid grid;
  Split depth;
  Storage a;
  Storage b;
  long c_stride = 0;
  bool overwrites = true;
  bool adds = false;
};

/// oneDNN's matrix product, run by one thread on one tile. Cutting the work ourselves lets us gather a
/// tile's input and finish its output while they are in that core's cache.
class Product {
 public:
  Product(Workers& workers, const ProductShape& shape);
  ~Product();

  /// The pointers are to the first elements of the tile's operands.
  void run(int thread, const Tile& tile, long depth, const float* a, const float* b, float* c,
           bool add) const;

 private:
  struct Kernels;
  std::unique_ptr<Kernels> kernels_;
};

}  // namespace trainer::cpu

#pragma once

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

/// How the threads share a filter's gradient, which is a matrix of sums over the batch.
///
/// A small filter has too few tiles for them, so the batch is cut into slices too, each with a partial
/// gradient. Together those hold a few tiles a thread, however large the filter is.
class FilterCut {
 public:
  /// Each sum has `terms` terms. `matrix` is padded, and the tiles are whole lines.
  FilterCut(Workers& workers, long filter_size, Extent matrix, long terms, Extent largest_tile);

  Extent largest_tile() const { return {grid_.rows.size, grid_.columns.size}; }
  Pieces pieces() const { return {grid_, slices_.count()}; }

  /// work(tile, terms, thread, gradient, add) stores or adds its tile of a whole filter's `gradient`.
  template <typename Work>
  void run(float* filter_gradient, bool add, const Work& work) const {
    const bool sliced = slices_.count() > 1;
    float* const sums = sliced ? workers_.scratch(Scratch::shared) : filter_gradient;
    workers_.run(slices_.count() * grid_.count(), [&](long piece, int thread) {
      const long slice = piece / grid_.count();
      work(grid_[piece % grid_.count()], slices_[slice], thread, sums + slice * filter_size_, add && !sliced);
    });
    if (sliced) workers_.sum(sums, slices_.count(), filter_size_, filter_gradient, add);
  }

 private:
  const Workers& workers_;
  long filter_size_;
  Grid grid_;
  Split slices_;
};

}  // namespace trainer::cpu

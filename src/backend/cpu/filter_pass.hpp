#pragma once

#include "backend/cpu/filter_cut.hpp"
#include "backend/cpu/lattice.hpp"

namespace trainer::cpu {

/// A filter's gradient, as (the output's gradient)^T x (the input's patches).
class FilterPass {
 public:
  FilterPass(Workers& workers, const ConvShape& shape);

  void run(const Source& input, const Source& output_gradient, float* filter_gradient, bool add) const;
  Pieces pieces() const { return cut_.pieces(); }

 private:
  /// Calls work(tap, its channels, their place within `columns`) for the taps that a tile's columns touch.
  template <typename Work>
  void for_taps(Span columns, const Work& work) const;
  /// The last product fetches the tile's place in `destination`.
  Matrix sum_slice(Tile tile, Span slice, int thread, const Source& input, const Source& output_gradient,
                   const float* destination) const;

  const Workers& workers_;
  ConvShape shape_;
  Lattice inputs_;
  Lattice outputs_;
  FilterCut cut_;  // of outputs by taps x inputs
};

}  // namespace trainer::cpu

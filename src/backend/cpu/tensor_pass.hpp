#pragma once

#include <vector>

#include "backend/cpu/lattice.hpp"
#include "backend/cpu/packed_filter.hpp"

namespace trainer::cpu {

/// A convolution's output, or its input's gradient, as a sum over taps of (shifted pixels) x (that tap).
///
/// Backward, the input's pixels fall into stride x stride phases. Each is a lattice as large as the output,
/// and only some taps reach it. Going phase by phase writes each pixel once, and multiplies none of the
/// zeros that a stride would insert.
class TensorPass {
 public:
  TensorPass(Workers& workers, const ConvShape& shape, Direction direction);

  void run(const Source& from, const float* filter, const Sink& to) const;
  Pieces pieces() const { return {grid_}; }

 private:
  struct Step {
    PackedFilter::Slab slab;
    Offset offset;
  };
  struct Phase {
    Offset offset;
    std::vector<Step> steps;
  };

  void plan_phases(const ConvShape& shape, Direction direction);
  void run_piece(long piece, int thread, const Source& from, const Sink& to) const;

  const Workers& workers_;
  Type type_;
  PackedFilter filter_;
  Lattice from_;
  Lattice to_;
  Grid grid_;
  Split depth_;
  long chunk_rows_;
  std::vector<Phase> phases_;
};

}  // namespace trainer::cpu

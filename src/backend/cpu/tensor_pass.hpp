#pragma once

#include <vector>

#include "backend/cpu/convolution.hpp"
#include "backend/cpu/lattice.hpp"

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
  /// One product: a span of the channels that one tap sees.
  struct Step {
    long tap = 0;
    Offset offset;
    Span depth;
  };
  struct Phase {
    Offset offset;
    std::vector<Step> steps;
  };

  void plan_phases(const ConvShape& shape);
  void pack(const float* filter) const;
  Matrix panel(const Step& step, long column) const;
  /// Completes `product` with each panel of the step's filter in turn, and fetches the one after it.
  void multiply_panels(const Step& step, const Step& next, Span columns, Product product,
                       Prefetch& prefetch) const;
  void run_piece(long piece, int thread, const Source& from, const Sink& to) const;

  const Workers& workers_;
  Type type_;
  Direction direction_;
  FilterShape filter_;
  PackedFilter packed_;
  Lattice from_;
  Lattice to_;
  Grid grid_;
  Split depth_;
  long chunk_rows_;
  std::vector<Phase> phases_;
};

}  // namespace trainer::cpu

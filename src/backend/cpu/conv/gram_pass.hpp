#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/gemm/gemm_method.hpp"
#include "backend/cpu/gemm/split_k.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// Computes the first and second moments of a convolution's input channels, which must be whole cache lines.
///
/// With d = x - origin for each pixel's row x, they are the Gram matrix, the sum of d^T d, and after it one
/// more row, the sum of d. The origin is near the mean, so that a large mean cannot swamp the variance.
class GramPass {
 public:
  GramPass(ThreadTeam& team, const ConvShape& shape);

  static long floats(long channels) { return (channels + 1) * channels; }

  /// Fills `moments`, and `negated_origin` with a value for each channel. Each element of `input` is read
  /// once with Visit::first.
  void run(const Source& input, float* negated_origin, float* moments) const;

 private:
  void choose_origin(const Source& input, float* negated_origin) const;
  void run_task(const SplitK::Task& task, int thread, const Source& deviations) const;

  const ThreadTeam& team_;
  long channels_;
  GemmMethod method_;
  SplitK split_k_;
};

}  // namespace trainer::cpu

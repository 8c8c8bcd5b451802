#pragma once

#include "backend/cpu/gemm/filter_tiles.hpp"
#include "backend/cpu/gemm/split_k.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// What a convolution's backward pass reads and writes.
struct BackwardOperands {
  const Source& input;
  const Source& output_gradient;
  Filter filter;
  SplitK::Result filter_gradient;
  /// This is set exactly if the ConvShape needs the input's gradient. It may overwrite `input`, whose
  /// elements are not read again once their gradients are written.
  const Sink* input_gradient = nullptr;
};

}  // namespace trainer::cpu

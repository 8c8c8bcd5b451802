#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/gemm/packed_filter.hpp"
#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/normalized_output.hpp"

namespace trainer::cpu {

/// A Source that computes the output of a 1x1 convolution's layer as it is read, which spares the next layer
/// from fetching it. A read with Visit::first also stores the output. Every read multiplies anew.
class ConvolvedInput final : public Source {
 public:
  /// The layer's filter, which lies in Scratch::shared from pack() until the last read.
  class SharedFilter {
   public:
    /// The shape's stride must be 1 and its outputs a power of two, so that reads take whole panels.
    SharedFilter(ThreadTeam& team, const ConvShape& shape);

    Tasks pack(const float* weights) const { return filter_.pack({weights, team_.scratch(Scratch::shared)}); }

   private:
    friend ConvolvedInput;

    const ThreadTeam& team_;
    Interval inputs_;
    PackedFilter filter_;
  };

  ConvolvedInput(const SharedFilter& filter, const FusedInput& input, const NormalizedOutput& output)
      : filter_(filter), input_(input), output_(output) {}

  void read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const override;
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override;

 private:
  const SharedFilter& filter_;
  FusedInput input_;
  NormalizedOutput output_;
};

}  // namespace trainer::cpu

#pragma once

#include <map>
#include <optional>
#include <span>

#include "backend/cpu/conv/convolved_input.hpp"
#include "backend/cpu/layers/activations.hpp"
#include "backend/cpu/layers/average_pool.hpp"
#include "backend/cpu/layers/batch_norm.hpp"
#include "backend/cpu/layers/gram_norm.hpp"
#include "backend/cpu/layers/head.hpp"
#include "backend/cpu/layers/layer_fusion.hpp"
#include "backend/cpu/layers/max_pool.hpp"
#include "backend/cpu/stream/gradient_output.hpp"
#include "backend/cpu/stream/tensor_copy.hpp"

namespace trainer::cpu {

/// Runs the network's layers in one Mode, by connecting each layer's operation to its Sources and Sinks.
class NetworkExecutor {
 public:
  /// `plan` must outlive this object.
  NetworkExecutor(ThreadTeam& team, const Plan& plan, Mode mode, ConvAlgorithm algorithm);

  std::size_t arena_bytes() const { return activations_.bytes(); }
  /// Call this once the memory is allocated, before any operation.
  void bind(std::byte* arena, FlatBuffers buffers);

  long batch() const { return execution_.batch; }
  /// Returns the input tensor, [image][row][column][channel], for the caller to fill.
  float* images() const { return activations_.images(); }

  void forward(const ConvLayer& layer, bool accumulate);
  void forward(const MaxPoolLayer& layer);
  void forward(const AveragePoolLayer& layer);
  Score forward(const HeadLayer& layer, std::span<const Target> targets);
  /// Runs the head on features that it has pooled before, with a row for each target.
  Score classify(const HeadLayer& layer, const float* pooled, std::span<const Target> targets);
  void backward(const HeadLayer& layer, bool accumulate);
  void backward(const MaxPoolLayer& layer);
  void backward(const AveragePoolLayer& layer);
  void backward(const ConvLayer& layer, bool accumulate);

  std::span<float> features(const HeadLayer& layer) const;
  std::vector<float> read_output(const Activation& x) const;
  std::vector<float> read_gradient(const Activation& x) const;

 private:
  struct ConvUnit {
    const ConvLayer& layer;
    const Convolution& convolution;
    BatchNorm norm;
    /// This is set if the layer trains without its result.
    std::optional<GramNorm> gram;
    /// This is set if the next layer runs the convolution.
    std::optional<ConvolvedInput::SharedFilter> deferred;
  };
  /// Names the filter that is already packed, and the count of the weights' changes when it was.
  struct PackedAhead {
    int layer = 0;
    long changes = 0;

    bool operator==(const PackedAhead&) const = default;
  };

  void plan_layer(const ConvLayer& layer, NormGroup* group);

  /// Neighbouring layers use different areas, so that one filter can be packed while the other is in use.
  Filter filter_of(const ConvLayer& layer) const;
  /// Returns the tasks that pack the next layer's filter, which the caller must run.
  Tasks pack_ahead(const ConvLayer& layer);
  /// Returns the tasks that prepare backward for the GramNorm whose output this unit's convolution computes:
  /// its own, or that of the layer before.
  Tasks scale_filter(const ConvUnit& unit) const;
  void convolve(const ConvUnit& unit, const Source& input, const Sink& output);
  void forward_with_result(ConvUnit& unit, const Source& input, bool accumulate);
  void forward_without_result(ConvUnit& unit, const Source& input, bool accumulate);
  /// Masks and sums the gradient of an output that only a residual reads, as no convolution has done so.
  void finish_residual_gradient(ConvUnit& unit);

  /// Returns the stored output of `x`, or, if it is recomputed, the value that goes into its ReLU.
  AffineTensor affine_of(const Activation& x) const;
  FusedInput::Expression expression_of(const ConvUnit& unit) const;
  FusedInput source_of(const Activation& x) const;
  NormalizedOutput normalized_output(const ConvUnit& unit) const;
  /// Calls work(source) with a Source that computes and stores an output of the kind Output::stored_by_next.
  template <typename Work>
  void with_pending_output(const ConvUnit& unit, const Work& work) const;
  /// Calls work(source) with the Source that the layer's convolution reads.
  template <typename Work>
  void with_input(const ConvLayer& layer, bool forward, const Work& work) const;
  /// Says how a ConvLayer or an AveragePoolLayer writes its input's gradient.
  GradientOutput::Store store_of(const auto& layer) const;
  /// Calls work(sink) with the Sink for x's gradient, which also applies x's ReLU mask and takes the sums for
  /// its batch norm.
  template <typename Work>
  void write_gradient(const Activation& x, GradientOutput::Store store, const Work& work);
  std::vector<float> read(const Activation& x, const Source& source) const;

  ThreadTeam& team_;
  ExecutionPlan execution_;
  std::vector<LayerFusion> fusion_;
  Activations activations_;
  std::map<ConvShape, std::unique_ptr<Convolution>> convolutions_;
  // The keys of these three are the layers' indices.
  std::map<int, ConvUnit> units_;
  std::map<int, MaxPool> pools_;
  std::map<int, AveragePool> average_pools_;
  std::vector<TensorCopy> copies_;  // There is one for each layer.
  Head head_;
  int head_index_;

  FlatBuffers buffers_;
  PackedAhead packed_ahead_;
};

}  // namespace trainer::cpu

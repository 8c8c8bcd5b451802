#pragma once

#include <map>
#include <span>

#include "backend/cpu/layers/activation_layout.hpp"
#include "backend/cpu/layers/batch_norm.hpp"
#include "backend/cpu/layers/head.hpp"
#include "backend/cpu/layers/layer_fusion.hpp"
#include "backend/cpu/layers/max_pool.hpp"
#include "backend/cpu/stream/fused_output.hpp"
#include "backend/cpu/stream/tensor_copy.hpp"

namespace trainer::cpu {

/// Runs the network's layers in one Mode, by connecting each layer's operation to its Sources and Sinks.
class NetworkExecutor {
 public:
  /// `plan` must outlive this object.
  NetworkExecutor(ThreadTeam& team, const Plan& plan, Mode mode, ConvAlgorithm algorithm);

  std::size_t arena_bytes() const { return layout_.bytes; }
  /// Call this once the memory is allocated, before any operation.
  void bind(std::byte* arena, FlatBuffers buffers);

  long batch() const { return batch_; }
  /// Returns the input tensor, [image][row][column][channel], for the caller to fill.
  float* images() const { return at<float>(layout_.layers.front().output); }

  void forward(const ConvLayer& layer, bool accumulate);
  void forward(const MaxPoolLayer& layer);
  Score forward(const HeadLayer& layer, std::span<const Target> targets);
  void backward(const HeadLayer& layer, bool accumulate);
  void backward(const MaxPoolLayer& layer);
  void backward(const ConvLayer& layer, bool accumulate);

  std::vector<float> read_output(const Activation& x) const;
  std::vector<float> read_gradient(const Activation& x) const;

 private:
  struct ConvUnit {
    const ConvLayer& layer;
    const Convolution& convolution;
    BatchNorm norm;
  };

  void plan_layer(const ConvLayer& layer, NormGroup* group);

  template <typename Element>
  Element* at(std::size_t offset) const {
    return reinterpret_cast<Element*>(arena_ + offset);
  }
  const ActivationLayout::Offsets& offsets(const Activation& x) const { return layout_.layers[x.index]; }
  Tensor tensor(const Activation& x, std::size_t offset) const;
  Tensor output(const Activation& x) const { return tensor(x, offsets(x).output); }
  Tensor result(const Activation& x) const { return tensor(x, offsets(x).saved); }
  Tensor gradient(const Activation& x) const { return tensor(x, offsets(x).gradient); }

  /// Returns the stored output of `x`, or, if it is recomputed, the value that goes into its ReLU.
  AffineTensor affine_of(const Activation& x) const;
  FusedInput::Expression expression_of(const ConvUnit& unit) const;
  FusedInput source_of(const Activation& x) const;
  /// Calls work(source) with the Source that the layer's convolution reads.
  template <typename Work>
  void with_input(const ConvLayer& layer, bool forward, const Work& work) const;
  /// Calls work(sink) with the Sink for x's gradient, which also applies x's ReLU mask and takes the sums for
  /// its batch norm.
  template <typename Work>
  void write_gradient(const Activation& x, FusedOutput::Accumulate accumulation, const Work& work);
  std::vector<float> read(const Activation& x, const Source& source) const;

  ThreadTeam& team_;
  Mode mode_;
  ConvAlgorithm algorithm_;
  ElementType type_;
  long batch_;
  std::vector<LayerFusion> fusion_;
  ActivationLayout layout_;
  std::map<ConvShape, std::unique_ptr<Convolution>> convolutions_;
  std::map<int, ConvUnit> units_;   // The key is the layer's index.
  std::map<int, MaxPool> pools_;    // The key is the layer's index.
  std::vector<TensorCopy> copies_;  // There is one for each layer.
  Head head_;
  int head_index_;

  std::byte* arena_ = nullptr;
  FlatBuffers buffers_;
};

}  // namespace trainer::cpu

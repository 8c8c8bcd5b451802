#pragma once

#include <map>
#include <span>

#include "backend/cpu/batch_norm.hpp"
#include "backend/cpu/head.hpp"
#include "backend/cpu/layout.hpp"
#include "backend/cpu/max_pool.hpp"
#include "backend/cpu/pump.hpp"
#include "backend/cpu/store.hpp"
#include "backend/cpu/wiring.hpp"

namespace trainer::cpu {

/// The network, planned for one mode: each layer's operation, joined to its Sources and Sinks.
class Program {
 public:
  /// `plan` must outlive it.
  Program(Workers& workers, const Plan& plan, Mode mode, ConvAlgorithm algorithm);

  std::size_t arena_bytes() const { return layout_.bytes; }
  /// Comes before any operation.
  void bind(std::byte* arena, Flat flat);

  long batch() const { return batch_; }
  /// The input's, as [image][row][column][channel], for the caller to fill.
  float* images() const { return at<float>(layout_.layers.front().output); }

  void forward(const ConvLayer& layer, bool accumulate);
  void forward(const MaxPoolLayer& layer);
  Score forward(const HeadLayer& layer, std::span<const int> labels);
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
  const Layout::Places& places(const Activation& x) const { return layout_.layers[x.index]; }
  Tensor tensor(const Activation& x, std::size_t offset) const;
  Tensor output(const Activation& x) const { return tensor(x, places(x).output); }
  Tensor raw(const Activation& x) const { return tensor(x, places(x).saved); }
  Tensor gradient(const Activation& x) const { return tensor(x, places(x).gradient); }

  /// The stored output, or else what goes into the ReLU.
  Term term_of(const Activation& x) const;
  Blend::Formula formula_of(const ConvUnit& unit) const;
  Blend source_of(const Activation& x) const;
  /// Calls work(the Source that the layer's convolution reads).
  template <typename Work>
  void with_input(const ConvLayer& layer, bool forward, const Work& work) const;
  /// Calls work(the Sink for x's gradient), which also applies x's ReLU and takes its batch norm's sums.
  template <typename Work>
  void write_gradient(const Activation& x, Store::Adds adds, const Work& work);
  std::vector<float> read(const Activation& x, const Source& source) const;

  Workers& workers_;
  Mode mode_;
  ConvAlgorithm algorithm_;
  Type type_;
  long batch_;
  std::vector<Wiring> wiring_;
  Layout layout_;
  std::map<ConvShape, std::unique_ptr<Convolution>> convolutions_;
  std::map<int, ConvUnit> units_;  // by layer
  std::map<int, MaxPool> pools_;   // by layer
  std::vector<Pump> pumps_;        // by layer
  Head head_;
  int head_index_;

  std::byte* arena_ = nullptr;
  Flat flat_;
};

}  // namespace trainer::cpu

#pragma once

#include <cstddef>

#include "backend/cpu/layers/activation_layout.hpp"

namespace trainer::cpu {

/// Finds each layer's tensors in the arena.
class Activations {
 public:
  Activations(const ThreadTeam& team, const Network& network, const ExecutionPlan& execution);

  std::size_t bytes() const { return layout_.bytes; }
  void bind(std::byte* arena) { arena_ = arena; }

  float* images() const { return reinterpret_cast<float*>(arena_ + layout_.layers.front().output); }
  Tensor output(const Activation& x) const { return tensor(x, layout_.layers[x.index].output); }
  Tensor result(const Activation& x) const { return tensor(x, layout_.layers[x.index].saved); }
  Tensor gradient(const Activation& x) const { return tensor(x, layout_.layers[x.index].gradient); }
  /// Returns what a layer keeps for backward in place of a result.
  template <typename Element>
  Element* saved(const Activation& x) const {
    return reinterpret_cast<Element*>(arena_ + layout_.layers[x.index].saved);
  }

 private:
  Tensor tensor(const Activation& x, std::size_t offset) const;

  ExecutionPlan execution_;
  ActivationLayout layout_;
  long cached_bytes_;
  std::byte* arena_ = nullptr;
};

}  // namespace trainer::cpu

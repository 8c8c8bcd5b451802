// Every tensor that a walk over the network touches: its shape, when it is live, and its address.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "backend/arena_plan.hpp"
#include "backend/cuda/conv_plan.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace trainer::cuda {

/// What a layer keeps. The head is a convolution too: of its features, as 1x1 images, with the classifier.
enum class Use {
  output,
  output_gradient,
  filter,  ///< Rounded and padded from the weights on each walk, so it is never stale
  filter_gradient,
  sums,      ///< The convolution's output, and in backward its gradient
  features,  ///< The head's averages, and in backward their gradient
  choices,   ///< What the ReLU or the max pool let through
  coefficients,
  scratch,
  group_sums,  ///< What goes to the NormGroup
};

/// Training and evaluation never overlap, so they share one arena, in which dead tensors give way to new
/// ones.
class Layout {
 public:
  /// Allocates nothing: addresses are null until allocate(). Throws InputError if a tensor is too large.
  Layout(const Plan& plan, kernels::Queue queue);

  std::size_t bytes() const { return bytes_; }
  void allocate(bool isolate_tensors);

  const Tensor& tensor(Mode mode, const Activation& layer, Use use) const;
  /// Null if the layer has no such tensor in this mode.
  template <typename T>
  T* address(Mode mode, const Activation& layer, Use use) const {
    const auto slot = slots_.find({mode, layer.index, use});
    return slot == slots_.end() ? nullptr : static_cast<T*>(slot->second.tensor.data);
  }

  Convolution convolution(Mode mode, const ConvLayer& layer, Direction direction) const;
  Convolution convolution(Mode mode, const HeadLayer& layer, Direction direction) const;
  /// All that the plan will run.
  const std::vector<Convolution>& convolutions() const { return convolutions_; }

 private:
  struct Slot {
    Tensor tensor;
    Lifetime lifetime;
    std::size_t offset = 0;
  };
  using Slots = std::map<std::tuple<Mode, int, Use>, Slot>;
  class Walk;

  void place(Mode mode);
  void list_convolutions(const Network& network, Mode mode);

  Slots slots_;
  std::vector<Convolution> convolutions_;
  std::size_t bytes_ = 0;
  std::vector<DeviceArray<std::byte>> memory_;
};

}  // namespace trainer::cuda

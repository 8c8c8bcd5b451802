#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "backend/arena_plan.hpp"
#include "backend/cuda/conv_plan.hpp"
#include "backend/cuda/kernels/kernels.hpp"

namespace trainer::cuda {

/// The tensors that a layer may have. The head counts as a convolution of its features, as 1x1 images, with
/// the classifier.
enum class TensorKind {
  output,
  output_gradient,
  filter,  ///< The weights, rounded and padded anew on each pass
  filter_gradient,
  conv_output,  ///< The convolution's output, and in backward its gradient
  features,     ///< The head's averages, and in backward their gradient
  mask,         ///< The ReLU's bit mask, or the max pool's winning taps
  coefficients,
  scratch,
  group_sums,  ///< The sums that go to the NormGroup
};

/// Holds the shape, the lifetime and the address of every tensor that a pass touches. Tensors that are never
/// live together share memory, and so do training and evaluation.
class TensorArena {
 public:
  /// Plans the arena. Addresses are null until allocate(). Throws InputError if a tensor is too large.
  TensorArena(const Plan& plan, kernels::Queue queue);

  std::size_t bytes() const { return bytes_; }
  void allocate(bool isolate_tensors);

  const Tensor& tensor(Mode mode, const Activation& layer, TensorKind kind) const;
  /// Returns null if the layer has no such tensor in this mode.
  template <typename T>
  T* address(Mode mode, const Activation& layer, TensorKind kind) const {
    const auto entry = entries_.find({mode, layer.index, kind});
    return entry == entries_.end() ? nullptr : static_cast<T*>(entry->second.tensor.data);
  }

  Convolution convolution(Mode mode, const ConvLayer& layer, Direction direction) const;
  Convolution convolution(Mode mode, const HeadLayer& layer, Direction direction) const;
  /// Lists every convolution that the plan will run.
  const std::vector<Convolution>& convolutions() const { return convolutions_; }

 private:
  struct Entry {
    Tensor tensor;
    Lifetime lifetime;
    std::size_t offset = 0;
  };
  using Entries = std::map<std::tuple<Mode, int, TensorKind>, Entry>;
  class LifetimeRecorder;

  void assign_offsets(Mode mode);
  void list_convolutions(const Network& network, Mode mode);

  Entries entries_;
  std::vector<Convolution> convolutions_;
  std::size_t bytes_ = 0;
  std::vector<DeviceArray<std::byte>> memory_;
};

}  // namespace trainer::cuda

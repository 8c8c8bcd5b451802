#pragma once

#include "backend/compute.hpp"
#include "backend/cuda/fusion.hpp"
#include "backend/cuda/parameters.hpp"
#include "backend/cuda/profiler.hpp"
#include "backend/cuda/tensor_arena.hpp"

namespace trainer::cuda {

/// Runs what lies between the convolutions: batch norm, residuals, ReLUs and pools, joined as the arena's
/// Fusion says. A layer's work may therefore be done by a later call than its own.
class NormRunner {
 public:
  /// Every argument but `plan` must outlive this object.
  NormRunner(const Device& device, const Plan& plan, const TensorArena& arena, CudaParameters& parameters,
             CudaProfiler& profiler);

  /// Call this after the layer's convolution.
  void forward(const ConvLayer& layer, Pass pass);
  void forward(const MaxPoolLayer& layer, Mode mode);
  /// Computes the head's features.
  void forward(const HeadLayer& layer, Mode mode);

  /// Call this once the features have been replaced with their gradient.
  void backward(const HeadLayer& layer);
  void backward(const MaxPoolLayer& layer);
  /// Replaces the convolution's output with its gradient.
  void backward(const ConvLayer& layer, Pass pass);

  /// Writes out an activation that is folded, and so is not stored.
  void expand_output(const Activation& activation, Mode mode, const Tensor& expanded);
  /// Writes out any activation's gradient, as it is once backward has passed `last_layer`.
  void expand_gradient(const Activation& activation, int last_layer, const Tensor& expanded);

 private:
  kernels::BatchNorm batch_norm(const ConvLayer& layer, Pass pass);
  kernels::Residual residual(const ConvLayer& layer, Mode mode) const;
  kernels::PoolWinners winners(const MaxPoolLayer& layer, Mode mode) const;
  const Tensor& stored_gradient(const Activation& activation) const;
  kernels::GradientTerm averaged_term(const HeadLayer& layer) const;
  kernels::GradientTerm direct_term(const Activation& activation) const;
  kernels::GradientTerm term_behind_relu(const Activation& activation) const;
  kernels::ActivationGradient gradient(const Activation& activation, int last_layer) const;

  kernels::Queue queue_;
  NormGroup* norm_group_;
  const TensorArena& arena_;
  const Fusion& fusion_;
  CudaParameters& parameters_;
  CudaProfiler& profiler_;
  DeviceArray<unsigned> arrivals_;
};

}  // namespace trainer::cuda

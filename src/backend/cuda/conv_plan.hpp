// One direction of one convolution, and the ways that cuDNN has to compute it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/cudnn.hpp"
#include "backend/cuda/tensor.hpp"

namespace trainer::cuda {

/// Which of a convolution's tensors is computed from the other two, or rather which one's gradient.
enum class Direction { forward, input_gradient, filter_gradient };

struct Convolution {
  Tensor input, filter, output;  ///< Padding is half the filter
  int stride = 1;
  Direction direction = Direction::forward;
  bool adds = false;  ///< To the result, instead of overwriting it

  /// Says all but the addresses, so convolutions with the same description can share a plan.
  std::string description() const;
  /// Room for cuDNN to copy every operand. A rule, so that the plan and the bits do not depend on free
  /// memory.
  std::size_t workspace_limit() const {
    return input.bytes() + filter.bytes() + output.bytes() + (std::size_t{512} << 20);
  }
};

struct ConvGraph;

struct ConvPlan {
  std::shared_ptr<const ConvGraph> graph;  ///< This and the configuration must outlive the plan
  Descriptor configuration;
  Descriptor plan;
  std::size_t workspace_bytes = 0;
  bool uses_tensor_cores = false;
  bool may_round_partial_sums = false;  ///< To 16 bits, which leaves a far larger error
  int heuristic_rank = 0;               ///< 0 for cuDNN's first choice

  cudnnStatus_t run(cudnnHandle_t handle, const Convolution& convolution, void* workspace) const;
};

enum class Determinism { required, optional };

/// Goes through the plans that keep to the precision, in the order of cuDNN's heuristics.
class PlanSearch {
 public:
  PlanSearch(cudnnHandle_t handle, const Convolution& convolution,
             Determinism determinism = Determinism::required);

  std::optional<ConvPlan> next();

 private:
  void ask_heuristics(cudnnBackendHeurMode_t mode);
  std::optional<ConvPlan> build(Descriptor configuration) const;

  cudnnHandle_t handle_;
  Precision precision_;
  Determinism determinism_;
  int offered_ = 0;
  std::size_t workspace_limit_;
  std::shared_ptr<ConvGraph> graph_;
  std::vector<cudnnBackendHeurMode_t> modes_;  ///< Like the next, what is left, last first
  std::vector<Descriptor> configurations_;
};

}  // namespace trainer::cuda

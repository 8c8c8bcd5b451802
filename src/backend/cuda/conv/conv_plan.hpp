// These types describe one direction of one convolution, and the ways that cuDNN has to compute it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/cudnn.hpp"
#include "backend/cuda/tensor.hpp"

namespace trainer::cuda {

/// Says what a convolution computes: its output, its input's gradient or its filter's gradient.
enum class Direction { forward, input_gradient, filter_gradient };

struct Convolution {
  Tensor input, filter, output;  ///< The operands; the padding is half the filter's side
  int stride = 1;
  Direction direction = Direction::forward;
  bool adds = false;  ///< Whether it adds to the result instead of overwriting it

  /// A filter with fewer channels than the input makes the convolution a grouped one, for cuDNN too.
  int groups() const { return input.shape.channels / filter.shape.channels; }
  /// The description covers everything but the addresses, so convolutions with the same one can share a plan.
  std::string description() const;
  /// The limit leaves cuDNN room to copy every operand. It is a fixed rule, so that the plan and the bits do
  /// not depend on the free memory.
  std::size_t workspace_limit() const {
    return input.bytes() + filter.bytes() + output.bytes() + (std::size_t{512} << 20);
  }
};

struct ConvGraph;

struct ConvPlan {
  std::shared_ptr<const ConvGraph> graph;  ///< The graph, which like `configuration` must outlive `plan`
  Descriptor configuration;
  Descriptor plan;
  std::size_t workspace_bytes = 0;
  bool uses_tensor_cores = false;
  bool may_round_partial_sums = false;  ///< Whether sums may be rounded to 16 bits on the way
  int heuristic_rank = 0;               ///< The place in cuDNN's order; 0 is its first choice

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
  int next_rank_ = 0;
  std::size_t workspace_limit_;
  std::shared_ptr<ConvGraph> graph_;
  std::vector<cudnnBackendHeurMode_t> modes_;  ///< The heuristics still to ask, last first
  std::vector<Descriptor> configurations_;     ///< The configurations still to try, last first
};

}  // namespace trainer::cuda

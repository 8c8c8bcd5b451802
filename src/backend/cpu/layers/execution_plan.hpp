#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/plan.hpp"
#include "config/choices.hpp"

namespace trainer::cpu {

/// The settings that one NetworkExecutor is planned for.
struct ExecutionPlan {
  long batch = 0;
  Mode mode = Mode::training;
  ElementType type = ElementType::fp32;
  ConvAlgorithm algorithm = ConvAlgorithm::fused;  ///< It is never ConvAlgorithm::automatic.
  long threads = 1;

  static ExecutionPlan of(const ThreadTeam& team, const Plan& plan, Mode mode, ConvAlgorithm algorithm) {
    const bool is_bf16 = plan.precision == Precision::bf16;
    const bool onednn_is_wider =
        is_bf16 ? team.processor().onednn_is_wider_in_bf16 : team.processor().onednn_is_wider_in_fp32;
    if (algorithm == ConvAlgorithm::automatic)
      algorithm = onednn_is_wider ? ConvAlgorithm::direct : ConvAlgorithm::fused;
    return {plan.batch_in(mode), mode, is_bf16 ? ElementType::bf16 : ElementType::fp32, algorithm,
            team.threads()};
  }

  /// A frozen layer runs as in evaluation.
  Mode mode_of(const ConvLayer& layer) const { return layer.output.is_trained ? mode : Mode::evaluation; }
  ConvShape shape_of(const ConvLayer& layer) const {
    return ConvShape::of(layer, batch, mode_of(layer), type);
  }
};

}  // namespace trainer::cpu

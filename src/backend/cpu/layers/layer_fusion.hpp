#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/layers/execution_plan.hpp"

namespace trainer::cpu {

/// Says which operations a layer's batch norm, residual add and ReLU are fused into.
struct LayerFusion {
  enum class Output {
    recomputed,      ///< Each reader computes the output from the convolution's result.
    stored,          ///< The layer stores its output itself.
    stored_by_next,  ///< The next layer stores the output as it computes it for its own use.
  };

  Output output = Output::stored;
  /// This is cleared if batch norm is applied as the convolution runs, whose result is then never stored.
  /// With Output::stored_by_next, the next layer runs that convolution too.
  bool stores_result = true;
  /// This is the last layer that takes the output as its input, and so the first to write its gradient. After
  /// that write the gradient has passed the ReLU mask and is in batch norm's sums. It is empty if the output
  /// is used only as a residual.
  std::optional<int> last_reader;
  /// This is the layer that adds the output as its residual.
  std::optional<int> adder;
};

/// Returns an entry for each layer.
std::vector<LayerFusion> plan_fusion(const Network& network, const ExecutionPlan& execution);

}  // namespace trainer::cpu

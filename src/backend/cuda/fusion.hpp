// Decides which of a network's tensors never go through memory, because the kernels that need them can
// compute them from what they read anyway.
#pragma once

#include <optional>
#include <vector>

#include "backend/plan.hpp"

namespace trainer::cuda {

class Fusion {
 public:
  /// A layer's residual passes the layer's own gradient on unchanged, but for the ReLU's mask. Where that
  /// term is not copied into the residual's gradient, the layer that wrote the residual reads it in place.
  struct Skip {
    Activation from;  ///< The output of the layer that adds the residual
    /// The layer that is the first in backward to write the residual's gradient, and so must not add to it.
    int first_writer = 0;
  };

  explicit Fusion(const Plan& plan);

  const Layer& writer_of(const Activation& activation) const { return layers_.at(activation.index); }
  /// The activation must be a ConvLayer's output.
  const ConvLayer& conv_of(const Activation& activation) const {
    return std::get<ConvLayer>(writer_of(activation));
  }

  /// Returns the layer that applies the batch norm of this ConvLayer's output as it reads: a max pool, the
  /// head or the last layer of a block. Neither the output nor its gradient is then stored. Otherwise returns
  /// null.
  const Layer* folded_into(const Activation& activation) const;
  bool is_folded(const Activation& activation) const { return folded_into(activation) != nullptr; }

  /// Returns the term that the activation's stored gradient lacks, if there is one.
  const std::optional<Skip>& skip_of(const Activation& activation) const {
    return skips_.at(activation.index);
  }
  bool stores_residual_gradient(const ConvLayer& layer) const;
  bool adds_to_input_gradient(const ConvLayer& layer) const;

 private:
  std::vector<int> readers_of(const Activation& activation) const;
  void fold(const ConvLayer& layer, bool has_norm_group);
  void skip_residual_gradient(const ConvLayer& layer);

  std::vector<Layer> layers_;
  // These have an entry for each activation.
  std::vector<std::optional<int>> folded_into_;
  std::vector<std::optional<Skip>> skips_;
};

}  // namespace trainer::cuda

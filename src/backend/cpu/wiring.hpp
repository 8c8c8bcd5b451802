#pragma once

#include <optional>
#include <vector>

#include "model/network.hpp"

namespace trainer::cpu {

/// Where the work around a layer's convolution happens.
struct Wiring {
  enum class Output {
    recomputed,      ///< Each reader works it out from the convolution's result
    stored,          ///< By the layer itself
    stored_by_next,  ///< By the next layer, as it works it out for its own use
  };

  Output output = Output::stored;
  /// The last layer to take the output as its input, and so the first to write its gradient. From then on
  /// that has passed the ReLU and is in batch norm's sums. None if the output is only a residual.
  std::optional<int> last_reader;
};

/// For each layer.
std::vector<Wiring> wire(const Network& network);

}  // namespace trainer::cpu

#pragma once

#include <span>
#include <vector>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/sgd.hpp"

namespace trainer::cpu {

/// Applies an SGD step in one pass over the flat buffers. LARS needs an earlier pass for its norms.
class Optimizer {
 public:
  Optimizer(const ThreadTeam& team, const Network& network);

  void update(Range range, const Sgd& sgd, FlatBuffers buffers);

 private:
  struct Chunk {
    Range range;  ///< Whole cache lines, including the gap after the parameter.
    Role role = Role::filter;
    bool ends_parameter = false;
    double weight_squares = 0;    ///< The sum of the squared weights.
    double gradient_squares = 0;  ///< The sum of the squared gradients.
    float trust = 1;
  };

  void compute_trust_ratios(std::span<Chunk> chunks, const Sgd& sgd, FlatBuffers buffers) const;

  const ThreadTeam& team_;
  std::vector<Chunk> chunks_;  // They are sorted by offset, and none spans two parameters.
};

}  // namespace trainer::cpu

#pragma once

#include <span>
#include <vector>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/update_rule.hpp"

namespace trainer::cpu {

/// Applies a step in one pass over the flat buffers. LARS and clipping need an earlier pass for their norms.
class Optimizer {
 public:
  Optimizer(const ThreadTeam& team, const Network& network);

  /// If the rule clips, `range` must be all that is trained.
  void update(Range range, const UpdateRule& rule, FlatBuffers buffers);

 private:
  struct Chunk {
    Range range;  ///< Whole cache lines, including the gap after the parameter.
    Role role = Role::filter;
    bool ends_parameter = false;
    double weight_squares = 0;    ///< The sum of the squared weights.
    double gradient_squares = 0;  ///< The sum of the squared gradients.
    float trust = 1;
  };

  void sum_chunks_squares(std::span<Chunk> chunks, const UpdateRule& rule, FlatBuffers buffers) const;
  static double learned_gradient_norm(std::span<const Chunk> chunks);
  static void compute_trust_ratios(std::span<Chunk> chunks, const UpdateRule& rule);

  const ThreadTeam& team_;
  std::vector<Chunk> chunks_;  // They are sorted by offset, and none spans two parameters.
};

}  // namespace trainer::cpu

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/layers/muon_directions.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/update_rule.hpp"

namespace trainer::cpu {

/// Applies a step in one pass over the flat buffers. LARS and clipping need an earlier pass for their norms,
/// and Muon for its momenta.
class Optimizer {
 public:
  /// Only plans. `team` must outlive this object.
  Optimizer(ThreadTeam& team, const Plan& plan);

  std::size_t bytes() const { return muon_.bytes(); }
  void allocate() { muon_.allocate(); }

  bool needs_all_gradients(const UpdateRule& rule) const {
    return rule.max_gradient_norm > 0 || !muon_.filters().empty();
  }
  /// If it needs_all_gradients(), `range` must be all that is trained.
  void update(Range range, const UpdateRule& rule, FlatBuffers buffers);

  /// Calls work(range) in parallel, for the ranges of the whole buffer that this rank would update.
  template <typename Work>
  void for_each_own_range(const Work& work) const {
    team_.parallel_for_chunked(std::ssize(chunks_), 16, [&](long i) { work(chunks_[i].range); });
  }

 private:
  struct Chunk {
    Range range;  ///< Whole cache lines, including the gap after the parameter.
    Role role = Role::filter;
    bool ends_parameter = false;
    std::size_t offset_in_parameter = 0;
    std::optional<std::size_t> muon_filter;
    double weight_squares = 0;    ///< The sum of the squared weights.
    double gradient_squares = 0;  ///< The sum of the squared gradients, or of Muon's momenta.
    float trust = 1;
  };

  void sum_chunks_squares(std::span<Chunk> chunks, const UpdateRule& rule, FlatBuffers buffers) const;
  double learned_gradient_norm(std::span<const Chunk> chunks) const;
  static void compute_trust_ratios(std::span<Chunk> chunks, const UpdateRule& rule);
  void compute_muon_directions(std::span<Chunk> chunks, const UpdateRule& rule, FlatBuffers buffers);
  void apply_muon_direction(const Chunk& chunk, std::size_t filter, const UpdateRule& rule,
                            FlatBuffers buffers) const;

  const ThreadTeam& team_;
  NodeGroup* node_;
  MuonDirections muon_;
  std::vector<Chunk> chunks_;  // They are sorted by offset, and none spans two parameters.
};

}  // namespace trainer::cpu

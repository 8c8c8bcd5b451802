#pragma once

#include <cstddef>
#include <vector>

#include "backend/cpu/gemm/gemm_method.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/muon.hpp"

namespace trainer::cpu {

/// Turns the filters' momenta into Muon's directions. Each product is one parallel region over the tiles of
/// all of this rank's filters. The tiles and the order of their sums are fixed, so the bits are the same on
/// any number of threads.
class MuonDirections {
 public:
  /// Only plans. `team` must outlive this object.
  MuonDirections(ThreadTeam& team, const Plan& plan);

  std::size_t bytes() const { return layout_.size * bytes_of(type_); }
  void allocate();

  /// The functions below take an index into this list.
  const std::vector<muon::Filter>& filters() const { return layout_.filters; }
  /// Returns where compute() expects a filter's momentum, or null if another rank computes its direction.
  float* momentum(std::size_t filter) const;
  void set_momentum_norm(std::size_t filter, double norm);
  /// All ranks of the Plan's MuonGroup call this together.
  void compute();
  /// Returns the direction as one row, which zeros pad to whole cache lines.
  Tensor direction(std::size_t filter) const;

 private:
  struct Workspace {
    long offset = 0;  ///< The place of the symmetric operands, and then the momentum, in Scratch::shared
    float normalization = 0;
  };
  struct FilterTile {
    std::size_t filter;
    Tile tile;
  };
  /// A matrix, or with `is_transposed` its transpose.
  struct Factor {
    Matrix matrix;
    bool is_transposed = false;
  };

  Matrix operand(std::size_t filter, muon::Operand which) const;
  /// Returns a tile of left * right, in the thread's scratch memory.
  Matrix multiply(Factor left, Factor right, long depth, Tile tile, int thread) const;
  void compute_gram_tile(const FilterTile& task, int thread) const;
  void compute_product_tile(const muon::Product& product, const FilterTile& task, int thread) const;
  void compute_direction_tile(const FilterTile& task, int thread) const;

  const ThreadTeam& team_;
  muon::Layout layout_;
  MuonGroup* group_;
  ElementType type_;
  GemmMethod method_;
  std::vector<muon::Product> products_ = muon::newton_schulz_products();
  std::vector<Workspace> workspaces_;
  std::vector<FilterTile> symmetric_tiles_;  ///< They cover the lower triangles.
  std::vector<FilterTile> direction_tiles_;
  MappedMemory directions_;
};

}  // namespace trainer::cpu

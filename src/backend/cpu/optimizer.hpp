#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/flat.hpp"
#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// Backend::update(), as one pass over the three flat buffers. LARS takes its norms in another before it.
class Optimizer {
 public:
  Optimizer(const Workers& workers, const Network& network);

  void update(Range range, const Sgd& sgd, Flat flat);

 private:
  struct Piece {
    Range range;  ///< Whole lines, with the gap after the parameter
    Role role = Role::filter;
    bool ends_parameter = false;
    std::array<double, 2> squares{};  ///< Of its weights and its gradients
    float trust = 1;
  };

  void find_trust(std::span<Piece> pieces, const Sgd& sgd, Flat flat) const;

  const Workers& workers_;
  std::vector<Piece> pieces_;  // by rising offset; none spans two parameters
};

}  // namespace trainer::cpu

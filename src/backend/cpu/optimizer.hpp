#pragma once

#include <vector>

#include "backend/cpu/batch_norm.hpp"

namespace trainer::cpu {

/// Backend::update(), as one pass over the three flat buffers.
class Optimizer {
 public:
  Optimizer(const Workers& workers, const Network& network);

  void update(Range range, const Sgd& sgd, Flat flat, float* momentum) const;

 private:
  struct Piece {
    Range range;
    bool is_statistic = false;
  };

  const Workers& workers_;
  std::vector<Piece> pieces_;  // by rising offset; none spans two parameters
};

}  // namespace trainer::cpu

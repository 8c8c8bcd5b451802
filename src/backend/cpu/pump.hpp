#pragma once

#include "backend/cpu/streams.hpp"
#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// Moves a whole tensor from a Source to a Sink, for when no convolution can do that on its way.
class Pump {
 public:
  Pump(Workers& workers, long pixels, long channels);

  void run(const Source& from, const Sink& to) const;

 private:
  const Workers& workers_;
  Grid grid_;
};

}  // namespace trainer::cpu

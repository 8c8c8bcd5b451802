#pragma once

#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// Copies a whole tensor from a Source to a Sink, for the cases where no convolution can do so on its way.
class TensorCopy {
 public:
  TensorCopy(ThreadTeam& team, long pixels, long channels);

  void run(const Source& from, const Sink& to, Visit visit = Visit::first) const;

 private:
  const ThreadTeam& team_;
  TileGrid grid_;
};

}  // namespace trainer::cpu

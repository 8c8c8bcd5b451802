#pragma once

#include <cstddef>
#include <vector>

namespace trainer {

/// A tensor that is live from tick `first` to tick `last`, both included.
struct Lifetime {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaPlan {
  std::vector<std::size_t> offsets;  ///< Each tensor's offset in bytes, in the order given
  std::size_t bytes = 0;
};

/// Packs tensors into one block so that those live at the same tick never overlap.
ArenaPlan plan_arena(const std::vector<Lifetime>& tensors, std::size_t alignment);

}  // namespace trainer

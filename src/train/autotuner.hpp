#pragma once

#include <optional>

#include "checkpoint/checkpoint.hpp"
#include "engine/replica.hpp"

namespace trainer {

/// Collective. Chooses the replica's bucket size and allreduce algorithm, where the user has left them open,
/// and returns the choice. It keeps `saved` if that was made for as many ranks of the same back end.
/// Otherwise it times steps that apply no update, so the flags that it prints repeat the run to the bit. One
/// rank has nothing to choose.
std::optional<Tuning> autotune_exchange(const Resources& resources, Replica& replica,
                                        const std::optional<Tuning>& saved);

}  // namespace trainer

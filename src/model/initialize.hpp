#pragma once

#include <cstdint>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// The initial scale of each block's last batch norm. Zero makes the block start as its shortcut (Goyal et
/// al., 2017).
enum class LastScale { one, zero };

/// Fine-tuning needs only the head, and the rest then stays zero.
enum class Drawn { all, head };

/// Returns flat weights drawn as torchvision draws them. They depend on the seed alone, so every rank can
/// make its own.
std::vector<float> initial_weights(const Network& network, std::uint64_t seed,
                                   LastScale last_scale = LastScale::one, Drawn drawn = Drawn::all);

}  // namespace trainer

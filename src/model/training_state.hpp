// Names what a training run carries from step to step. Back ends, checkpoints, weight averaging and the
// memory plan all walk this list, so a new buffer of state is one enumerator and one entry.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <vector>

namespace trainer {

/// The flat fp32 buffers, laid out as Network::parameters says. All start as zeros.
enum class Buffer { weights, gradients, momentum };

struct StateEntry {
  Buffer buffer;
  const char* prefix;   ///< The prefix of its tensors' names in a checkpoint
  bool has_statistics;  ///< Whether batch norm's running statistics are part of it
};

inline constexpr StateEntry weights_entry{Buffer::weights, "", true};

/// The buffers that outlive a step, which are all but the gradients.
inline constexpr std::array training_state{weights_entry, StateEntry{Buffer::momentum, "momentum.", false}};

/// The number of Buffers: the training state and the gradients.
inline constexpr std::size_t buffer_count = training_state.size() + 1;

/// Copies of buffers in the host's memory.
using HostState = std::map<Buffer, std::vector<float>>;

}  // namespace trainer

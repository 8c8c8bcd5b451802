// Names what a training run carries from step to step. A Plan lists the entries that its run needs. Back
// ends, checkpoints, model averaging and the memory plan all walk that list, so a new kind of state is one
// enumerator and one entry, and costs nothing in a run that does not list it.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <vector>

namespace trainer {

/// The flat fp32 buffers, laid out as Network::parameters says. All start as zeros.
enum class Buffer {
  weights,
  gradients,
  momentum,
  second_moment,
  moving_average,
  outer_momentum,
  last_average
};

/// A buffer that outlives a step, as all do but the gradients, and the weights of the ranks' last average.
struct StateEntry {
  Buffer buffer;
  const char* prefix;   ///< The prefix of its tensors' names in a checkpoint
  bool has_statistics;  ///< Whether batch norm's running statistics are part of it
};

inline constexpr StateEntry weights_entry{Buffer::weights, "", true};
inline constexpr StateEntry momentum_entry{Buffer::momentum, "momentum.", false};
inline constexpr StateEntry second_moment_entry{Buffer::second_moment, "second_moment.", false};
inline constexpr StateEntry moving_average_entry{Buffer::moving_average, "moving_average.", true};
inline constexpr StateEntry outer_momentum_entry{Buffer::outer_momentum, "outer_momentum.", false};

/// Every entry that a checkpoint can hold.
inline constexpr std::array state_entries{weights_entry, momentum_entry, second_moment_entry,
                                          moving_average_entry, outer_momentum_entry};

inline constexpr std::size_t buffer_count = static_cast<std::size_t>(Buffer::last_average) + 1;

/// The entries of one run. The weights are always among them.
using TrainingState = std::vector<StateEntry>;

/// Copies of buffers in the host's memory.
using HostState = std::map<Buffer, std::vector<float>>;

}  // namespace trainer

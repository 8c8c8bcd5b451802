#pragma once

#include <cstddef>
#include <memory>

#include "comm/communicator.hpp"

namespace trainer::comm {

/// Collective. Returns zeroed memory that the ranks of each node share, or null on all ranks if any node
/// cannot have it. It takes no room in /dev/shm, and the system frees it however the ranks end.
std::shared_ptr<std::byte> allocate_node_memory(Communicator& ranks, std::size_t bytes);

}  // namespace trainer::comm

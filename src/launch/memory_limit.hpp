#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace trainer {

struct MemoryLimit {
  std::size_t bytes = 0;
  std::string source;  ///< Completes "the limit of ..."
};

/// The tightest of the node's memory, the control groups above this process, and what SLURM granted. It
/// holds for all of the node's ranks together. `root` is where /proc and /sys are.
MemoryLimit node_memory_limit(const std::filesystem::path& root = "/");

/// What ulimit -d and -v leave to this process alone, beyond what it has mapped already.
MemoryLimit process_memory_limit();
/// What a new thread takes of that, however little of it is used.
std::size_t thread_stack_bytes();
/// What malloc also reserves for a new thread where it can, if a ulimit counts that.
std::size_t thread_heap_bytes();

/// What the kernel could hand out now without swapping.
std::size_t available_memory();

double peak_resident_mb();

}  // namespace trainer

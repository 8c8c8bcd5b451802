#pragma once

#include "comm/fabric.hpp"

namespace trainer::comm {

struct AdasumScratch {
  void* recv_buffer = nullptr;  ///< It must be as large as the wire buffer.
  DotProducts* dots = nullptr;  ///< It must have two entries for each chunk.
};

/// Merges each tensor of `wire` over all ranks by recursive halving, and leaves the same bits on each.
///
/// If the rank count exceeds a power of two by R, the first 2R ranks first merge in neighbouring pairs. Then
/// neighbours merge, then neighbouring pairs, and so on. At each level a rank keeps half of its data, so it
/// sends less than twice the buffer in total. Ranks that hold parts of the same two vectors sum their dot
/// products.
void adasum(Task& task, const Topology& topology, ChunkList chunks, DeviceSpan wire, AdasumScratch scratch);

}  // namespace trainer::comm

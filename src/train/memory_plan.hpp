// What a session's plan will take of each kind of memory, before any is allocated. Nothing here is
// collective.
#pragma once

#include <cstddef>
#include <string>

#include "train/session.hpp"

namespace trainer {

/// The largest Deal::batch_size that this rank has the memory and the images for, and at least 1.
int largest_batch(const Session& session, const Deal& deal);

/// Returns the bytes that this rank may spend on keeping files. Throws InputError.
std::size_t require_host_memory(const Session& session, const Deal& deal);
/// Throws InputError. Opening the back end checks the same.
void require_gpu_memory(const Session& session, const Deal& deal);

/// A line for each limit.
std::string describe_memory(const Session& session, const Deal& deal);

}  // namespace trainer

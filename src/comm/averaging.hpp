#pragma once

#include "backend/backend.hpp"
#include "comm/communicator.hpp"
#include "comm/exchange.hpp"

namespace trainer::comm {

/// Collective. Makes replicas that have trained alone the same again: weights, running statistics and
/// momentum become their means, and loss scales the most cautious one. `exchange` must be plain.
void average_replicas(Backend& backend, Exchange& exchange, Communicator& ranks);

}  // namespace trainer::comm

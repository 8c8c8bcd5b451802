// Conveniences over Communicator, above all the way that one rank's error becomes everybody's.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "comm/communicator.hpp"

namespace trainer {

/// An error that all ranks throw together, so rank 0 alone prints it and all exit in good order.
class SharedError : public Error {
 public:
  using Error::Error;
};

/// Runs `action` on every rank. If it throws on any, all throw the lowest such rank's error as a
/// SharedError. `action` itself must not communicate.
void run_collectively(Communicator& ranks, const std::function<void()>& action);

/// The same for an action that only rank 0 runs.
void on_root(Communicator& ranks, const std::function<void()>& action);

/// Rank `root`'s text, on every rank.
std::string broadcast_text(Communicator& ranks, std::string text, int root = 0);

/// Whether the condition holds on every rank.
bool on_all(Communicator& ranks, bool condition);

/// Whether all ranks have the same value.
bool all_equal(Communicator& ranks, std::uint64_t value);

void sum(Communicator& ranks, std::span<double> values);
void barrier(Communicator& ranks);

}  // namespace trainer

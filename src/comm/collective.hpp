// Collective helpers built on Communicator, including the propagation of one rank's error to all ranks.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "comm/communicator.hpp"

namespace trainer {

/// All ranks throw this error together, so only rank 0 prints it and all shut down cleanly.
class SharedError : public Error {
 public:
  using Error::Error;
};

/// Runs `action` on every rank. If it throws on any, all throw the lowest such rank's error as a
/// SharedError. `action` itself must not communicate.
void run_collectively(Communicator& ranks, const std::function<void()>& action);

/// Works like run_collectively(), but only rank 0 runs the action.
void on_root(Communicator& ranks, const std::function<void()>& action);

/// Returns the text of rank `root` on every rank.
std::string broadcast_text(Communicator& ranks, std::string text, int root = 0);

/// Returns every rank's value in rank order on rank 0, and an empty list on the others.
template <typename Value>
std::vector<Value> gather_values(Communicator& ranks, const Value& own) {
  static_assert(std::is_trivially_copyable_v<Value>);
  std::vector<Value> values;
  for (const std::string& bytes : ranks.gather({reinterpret_cast<const char*>(&own), sizeof(own)}))
    std::memcpy(&values.emplace_back(), bytes.data(), sizeof(own));
  return values;
}

/// Returns whether the condition holds on every rank.
bool on_all(Communicator& ranks, bool condition);

/// Returns whether all ranks have the same value.
bool all_equal(Communicator& ranks, std::uint64_t value);

void sum(Communicator& ranks, std::span<double> values);
void barrier(Communicator& ranks);

}  // namespace trainer

#include "comm/collective.hpp"

#include <array>
#include <optional>

namespace trainer {
namespace {

template <typename Value>
Value broadcast_value(Communicator& ranks, Value value, int root) {
  ranks.broadcast(std::as_writable_bytes(std::span(&value, 1)), root);
  return value;
}

}  // namespace

void run_collectively(Communicator& ranks, const std::function<void()>& action) {
  std::optional<Error> failure;
  try {
    action();
  } catch (...) {
    failure = current_error();
  }
  std::array<double, 1> lowest{static_cast<double>(failure ? ranks.rank() : ranks.size())};
  ranks.minimum(lowest);
  const int failed_rank = static_cast<int>(lowest[0]);
  if (failed_rank == ranks.size()) return;

  const std::string message = broadcast_text(ranks, failure ? failure->what() : "", failed_rank);
  const ExitCode code = broadcast_value(ranks, failure ? failure->code() : ExitCode::failed, failed_rank);
  throw SharedError(failed_rank == 0 ? message : "on rank " + std::to_string(failed_rank) + ": " + message,
                    code);
}

void on_root(Communicator& ranks, const std::function<void()>& action) {
  run_collectively(ranks, [&] {
    if (ranks.is_root()) action();
  });
}

std::string broadcast_text(Communicator& ranks, std::string text, int root) {
  text.resize(broadcast_value(ranks, text.size(), root));
  ranks.broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

bool on_all(Communicator& ranks, bool condition) {
  std::array holds{condition ? 1.0 : 0.0};
  ranks.minimum(holds);
  return holds[0] > 0;
}

bool all_equal(Communicator& ranks, std::uint64_t value) {
  return on_all(ranks, broadcast_value(ranks, value, 0) == value);
}

void sum(Communicator& ranks, std::span<double> values) {
  ranks.start_sum(values);
  ranks.wait_for_sum();
}

void barrier(Communicator& ranks) {
  std::array<double, 1> nothing{};
  sum(ranks, nothing);
}

}  // namespace trainer

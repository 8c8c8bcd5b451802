#pragma once

#include <functional>
#include <string>

#include "comm/communicator.hpp"
#include "launch/signals.hpp"
#include "launch/world.hpp"
#include "support/clock.hpp"

namespace trainer {

/// Holds what main() sets up for every command.
struct Job {
  const World& world;
  Communicator& ranks;
  const StopSignals& signals;
  Stopwatch since_start;
};

/// Reports an error that only this rank knows of, and ends every rank.
[[noreturn]] void abort_job(const Job& job, const Error& error);

/// Runs `body`, and lets only a SharedError pass. Any other exception ends the job on the spot, since
/// unwinding further would free buffers that MPI is still using. `on_failure` gets the message of either kind
/// first.
void run_guarded(const Job& job, const std::function<void()>& body,
                 const std::function<void(const std::string&)>& on_failure = {});

}  // namespace trainer

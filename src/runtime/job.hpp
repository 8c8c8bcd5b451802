#pragma once

#include <functional>
#include <string>

#include "comm/communicator.hpp"
#include "config/option.hpp"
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

/// Collective. Sets the option to rank 0's `value`, unless it was given or that value is empty.
void fill_in_from_root(Communicator& ranks, AnyOption& option, const std::string& value);

/// Collective. Throws SharedError unless all ranks run the same version with the same `settings`, one on each
/// line.
void require_agreement(Communicator& ranks, const std::string& settings);

}  // namespace trainer

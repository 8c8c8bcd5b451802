#pragma once

#include "comm/communicator.hpp"
#include "launch/signals.hpp"
#include "launch/world.hpp"
#include "support/clock.hpp"

namespace trainer {

/// What main() sets up for every command.
struct Job {
  const World& world;
  Communicator& ranks;
  const StopSignals& signals;
  Stopwatch since_start;
};

/// For an error that only this rank knows of: reports it and ends every rank.
[[noreturn]] void abort_job(const Job& job, const Error& error);

}  // namespace trainer

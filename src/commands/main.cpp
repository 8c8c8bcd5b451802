#include <chrono>
#include <thread>

#include "comm/collective.hpp"
#include "commands/commands.hpp"
#include "commands/sweep/sweep.hpp"
#include "support/progress.hpp"
#include "support/standard_streams.hpp"

namespace trainer {
namespace {

Invocation agree_on_command(const Job& job, const std::vector<std::string>& arguments) {
  const Deadline deadline(Deadline::Waiting::for_mpi_to_start);
  Invocation invocation;
  run_collectively(job.ranks, [&] { invocation = parse_command_line(arguments); });
  require_agreement(job.ranks, invocation.shared_settings);
  return invocation;
}

/// A launcher may kill all ranks as soon as one exits with other than 0, so rank 0 must have printed by then.
ExitCode exit_together(const Job& job, ExitCode code) {
  const Deadline deadline(Deadline::Waiting::for_mpi_to_end);
  barrier(job.ranks);
  return code;
}

ExitCode run(const Job& job, const std::vector<std::string>& arguments) {
  try {
    return exit_together(job, agree_on_command(job, arguments).run(job));
  } catch (const SharedError& error) {
    if (job.ranks.is_root()) print_error(error.what());
    return exit_together(job, error.code());
  } catch (...) {
    abort_job(job, current_error());
  }
}

ExitCode start(const std::vector<std::string>& arguments) {
  try {
    const Stopwatch since_start;
    const StopSignals signals;
    if (!arguments.empty() && arguments.front() == "sweep") {
      signals.restore();
      return run_sweep({arguments.begin() + 1, arguments.end()}, parse_bench);
    }
    const World world;
    const auto ranks = world.identity().size > 1 ? make_mpi_communicator(world) : make_single_communicator();
    return run({world, *ranks, signals, since_start}, arguments);
  } catch (const DisconnectedError& error) {
    if (error.first_task()) {
      print_error(error.what());
    } else {
      // The launcher may kill the first task when this one exits, so give it time to print.
      std::this_thread::sleep_for(std::chrono::seconds(2));
    }
    return error.code();
  } catch (...) {
    const Error error = current_error();
    print_error(error.what());
    return error.code();
  }
}

void before_libraries_start() {
  guard_standard_streams();
  hold_stop_signals();
}

/// The libraries' constructors run long before main() on a parallel file system, and this runs before them.
[[gnu::section(".preinit_array"), gnu::used]] constexpr void (*preinit_entry)() = before_libraries_start;

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) { return static_cast<int>(trainer::start({argv + 1, argv + argc})); }

#include <chrono>
#include <thread>

#include "cli/commands.hpp"
#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "train/roster.hpp"

namespace trainer {
namespace {

ExitCode run(const Job& job, const std::vector<std::string>& arguments) {
  try {
    Invocation invocation;
    together(job.ranks, [&] { invocation = parse_command_line(arguments); });
    require_agreement(job.ranks, invocation.shared_settings);
    const ExitCode code = invocation.run(job);
    // A launcher may kill all ranks as soon as one exits with other than 0, so rank 0 must have had its say.
    barrier(job.ranks);
    return code;
  } catch (const SharedError& error) {
    if (job.ranks.is_root()) print_error(error.what());
    barrier(job.ranks);
    return error.code();
  } catch (...) {
    abort_job(job, current_error());
  }
}

ExitCode start(const std::vector<std::string>& arguments) {
  try {
    const Stopwatch since_start;
    const StopSignals signals;
    const World world;
    const auto ranks = world.identity().size > 1 ? make_mpi_communicator(world) : make_single_communicator();
    return run({world, *ranks, signals, since_start}, arguments);
  } catch (const DisconnectedError& error) {
    if (error.first_task()) {
      print_error(error.what());
    } else {
      std::this_thread::sleep_for(
          std::chrono::seconds(2));  // for the first task to print before it is killed
    }
    return error.code();
  } catch (...) {
    const Error error = current_error();
    print_error(error.what());
    return error.code();
  }
}

}  // namespace
}  // namespace trainer

int main(int argc, char** argv) { return static_cast<int>(trainer::start({argv + 1, argv + argc})); }

#include "runtime/resources.hpp"

#include <omp.h>

#include "runtime/io_threads.hpp"

namespace trainer {
namespace {

ThreadBudget set_up_threads(const DeviceOptions& options, const World& world) {
  ThreadBudget budget = choose_threads(options.threads(), world.cpus(), world.cpu_sharers());
  omp_set_num_threads(budget.threads);
  return budget;
}

}  // namespace

Resources::Resources(const Config& config, const Job& job, const HeadClasses& head)
    : config(config),
      job(job),
      watchdog(job.ranks, job.world, config.communication.stall_timeout()),
      thread_budget(set_up_threads(config.device, job.world)),
      device(choose_device(config, job, thread_budget.threads)),
      read_ahead(
          read_ahead_options(config.data, job.world, thread_budget, device->kind() == BackendKind::cuda)),
      data(open_splits({config, read_ahead, job, watchdog}, head)) {}

}  // namespace trainer

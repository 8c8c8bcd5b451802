#include "commands/doctor/checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "backend/cpu/cpu.hpp"
#include "commands/doctor/backends.hpp"
#include "commands/doctor/binding.hpp"
#include "commands/doctor/network.hpp"
#include "data/images/decode.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"
#include "telemetry/advice.hpp"
#include "telemetry/job_layout.hpp"

namespace trainer {
namespace {

void print_row(std::string_view name, std::string_view value) {
  if (!value.empty()) print_line(fmt::format("{:17}{}", name, value));
}

/// This opens no device, so it prints even where none can be used.
void print_build() {
  const Provenance provenance = read_provenance();
  std::map<std::string, std::string> libraries = World::libraries();
  libraries.merge(cpu::describe().libraries);
  libraries.merge(decoder_libraries());

  print_row("trainer", version_and_commit());
  print_row("compiler", provenance.compiler);
  for (const auto& [name, version] : libraries) print_row(name, version);
  if (!cpu::is_built()) print_row("cpu back end", "not built");
  print_row("gpu back end", gpu::describe_build());
  print_row("modules", fmt::format("{}", fmt::join(provenance.modules, " ")));
}

void print_hardware(const Identity& self, const DeviceInfo& device, const JobLayout& layout) {
  if (device.backend == "cuda") {
    for (const auto& [name, version] : device.libraries) print_row(name, version);
  }
  print_row("cpu", layout.list_of(&NodeKind::cpu));
  print_row("instruction set", layout.list_of(&NodeKind::instruction_set));
  print_row("gpu", layout.list_of(&NodeKind::gpu));
  if (layout.node_kinds.size() > 1) {
    for (const NodeKind& kind : layout.node_kinds) print_row("kind of node", kind.description());
  }
  print_row("back end", device.backend);
  print_row("ranks", fmt::format("{} on {} node(s), discovery {}\n", self.size, self.nodes, self.discovery));
  print_rank_table(layout);
}

void check_binding(const Job& job, const ThreadBudget& budget, Checklist& checklist) {
  const Binding own = read_binding(job.world.identity().host, job.world.cpus(), budget.threads);
  std::vector<Binding> ranks;
  std::ranges::transform(job.ranks.gather(serialize(own)), std::back_inserter(ranks), parse_binding);

  std::vector<std::string> faults = binding_faults(ranks);
  if (!budget.note.empty()) faults.push_back(budget.note);
  for (const std::string& fault : faults) checklist.warn("binding: " + fault);
  if (faults.empty())
    checklist.pass("binding: every rank has its own cores in one NUMA domain, and none is idle");
}

}  // namespace

ExitCode run_checks(const Config& config, const Job& job) {
  job.signals.restore();
  if (job.ranks.is_root()) print_build();
  Resources resources(config, job);

  DeviceInfo device = resources.device->info();
  // The CPU's instruction set is shown beside a GPU too, since its back end is checked as well.
  if (cpu::is_built()) device.instruction_set = cpu::describe().instruction_set;
  const JobLayout layout = gather_layout(job.world, job.ranks, resources.thread_budget.threads, device);
  if (job.ranks.is_root()) print_hardware(job.world.identity(), device, layout);

  Checklist checklist(job);
  check_binding(job, resources.thread_budget, checklist);
  if (const std::optional<std::string> advice = advise_on_node_kinds(layout))
    checklist.warn("hardware: " + *advice);
  if (job.ranks.size() > 1) check_allreduce(job, config.doctor.allreduce_mb(), resources.watchdog, checklist);
  if (cpu::is_built()) check_cpu(resources, checklist);
  if (resources.device->gpu() != nullptr) check_gpu(resources, checklist);
  if (job.ranks.is_root() && layout.nodes > 1)
    print_line("These checks do not compare the nodes' speeds or links; trainer screen does.");
  return checklist.finish();
}

}  // namespace trainer

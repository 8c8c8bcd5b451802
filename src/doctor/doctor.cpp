#include "doctor/doctor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <iterator>

#include "backend/conformance/conformance.hpp"
#include "backend/cpu/cpu.hpp"
#include "comm/collective.hpp"
#include "data/decode.hpp"
#include "doctor/allreduce.hpp"
#include "doctor/binding.hpp"
#include "gpu/checks.hpp"
#include "support/progress.hpp"
#include "train/device.hpp"
#include "train/gpu_choice.hpp"
#include "train/roster.hpp"

namespace trainer {
namespace {

void print_build(const Job& job, const DeviceInfo& cpu, const DeviceInfo& device) {
  const Provenance provenance = read_provenance();
  std::map<std::string, std::string> libraries = World::libraries();
  for (const DeviceInfo* info : {&cpu, &device})
    libraries.insert(info->libraries.begin(), info->libraries.end());
  libraries["opencv"] = opencv_version();

  const auto row = [](std::string_view name, std::string_view value) {
    if (!value.empty()) print_line(fmt::format("{:17}{}", name, value));
  };
  const Identity& self = job.world.identity();
  row("trainer", version_and_commit());
  row("compiler", provenance.compiler);
  for (const auto& [name, version] : libraries) row(name, version);
  row("modules", fmt::format("{}", fmt::join(provenance.modules, " ")));
  row("cpu", provenance.cpu);
  row("instruction set", cpu.instruction_set);
  row("gpu", device.model);
  row("back end", device.backend);
  row("ranks", fmt::format("{} on {} node(s), discovery {}\n", self.size, self.nodes, self.discovery));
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

/// Every rank checks, since nodes may differ.
void check_backend(std::string_view name, const std::function<conformance::Outcome()>& compare,
                   Checklist& checklist) {
  conformance::Outcome outcome;
  try {
    outcome = compare();
  } catch (...) {
    outcome.failures.emplace_back(current_error().what());
  }
  checklist.on_every_rank(name,
                          fmt::format("{} results match the reference, the worst at {:.0f}% of its tolerance",
                                      outcome.comparisons, 100 * outcome.worst),
                          outcome.passed() ? "" : outcome.failures.front());
}

void check_gpu(const Job& job, gpu::Gpu& gpu, Watchdog& watchdog, double stall_timeout,
               Checklist& checklist) {
  for (const Precision precision : every_precision) {
    if (!on_all(job.ranks, gpu.identity().supports(precision))) continue;
    watchdog.begin({"checking the CUDA back end"});
    check_backend(
        fmt::format("CUDA back end in {}", name_of(precision)),
        [&] { return gpu::check_operations(gpu, precision); }, checklist);
  }
  watchdog.begin({"checking NCCL", Activity::Kind::shared_work});
  const std::unique_ptr<comm::Fabric> fabric = connect_gpus(gpu, job.ranks, stall_timeout);
  const std::size_t wrong = gpu::count_wrong_sums(gpu, *fabric, job.ranks.rank(), job.ranks.size());
  checklist.on_every_rank("NCCL allreduce",
                          fmt::format("every sum over {} GPU(s) is right", job.ranks.size()),
                          wrong == 0 ? "" : fmt::format("{} sums are wrong; try NCCL_P2P_DISABLE=1", wrong));
  if (job.ranks.size() > 1) check_gpu_exchanges(job, *fabric, watchdog, checklist);
}

}  // namespace

ExitCode doctor(const Config& config, double allreduce_megabytes, const Job& job) {
  job.signals.give_back();
  Watchdog watchdog(job.ranks, job.world, config.stall_timeout);
  const ThreadBudget budget =
      choose_threads(config.threads > 0 ? std::optional(config.threads) : std::nullopt, job.world.cpus(),
                     job.world.cpu_sharers());
  omp_set_num_threads(budget.threads);
  const auto make_cpu = [&](const Plan& plan) {
    watchdog.beat();  // Each case is progress, and on shared cores they take minutes together.
    return cpu::make_backend(plan, budget.threads);
  };
  const std::unique_ptr<Device> device = choose_device(config, job, budget.threads);

  DeviceInfo cpu_info, device_info;
  together(job.ranks, [&] {
    Plan plan = conformance::cases(8).front().plan;
    cpu_info = make_cpu(plan)->info();
    plan.precision = device->precision();
    device_info = device->open(plan, {})->info();
  });
  const Layout layout = gather_layout(job, budget.threads, device_info);
  if (job.ranks.is_root()) {
    print_build(job, cpu_info, device_info);
    print_rank_table(layout);
  }

  Checklist checklist(job);
  check_binding(job, budget, checklist);
  if (job.ranks.size() > 1) check_allreduce(job, allreduce_megabytes, watchdog, checklist);
  watchdog.begin({"checking the CPU back end"});
  check_backend("CPU back end", [&] { return conformance::check_all(Precision::fp32, make_cpu); }, checklist);
  if (on_all(job.ranks, cpu::has_bf16())) {
    watchdog.begin({"checking the CPU back end"});
    check_backend(
        "CPU back end in bf16", [&] { return conformance::check_all(Precision::bf16, make_cpu); }, checklist);
  }
  if (gpu::Gpu* gpu = device->gpu()) check_gpu(job, *gpu, watchdog, config.stall_timeout, checklist);
  return checklist.finish();
}

}  // namespace trainer

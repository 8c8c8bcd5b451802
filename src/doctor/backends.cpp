#include "doctor/backends.hpp"

#include <fmt/format.h>

#include "backend/conformance/conformance.hpp"
#include "backend/cpu/cpu.hpp"
#include "comm/collective.hpp"
#include "comm/exchange_check.hpp"
#include "runtime/gpu/checks.hpp"
#include "train/gpu_choice.hpp"

namespace trainer {
namespace {

/// `what` names the things that were compared with the reference.
void report_comparisons(std::string_view check, std::string_view what,
                        const std::function<conformance::Outcome()>& compare, Checklist& checklist) {
  conformance::Outcome outcome;
  try {
    outcome = compare();
  } catch (...) {
    outcome.failures.emplace_back(current_error().what());
  }
  checklist.on_every_rank(check,
                          fmt::format("{} {} match the reference, the worst at {:.0f}% of its tolerance",
                                      outcome.comparisons, what, 100 * outcome.worst),
                          outcome.passed() ? "" : outcome.failures.front());
}

void check_conv_plans(Session& session, Checklist& checklist) {
  Plan plan = session.plan_for(session.deal());
  plan.evaluation_batch = session.config.val_batch_size;
  session.watchdog.begin({"checking cuDNN's plans"});
  const cuda::BackendOptions options{.autotune = session.config.autotune,
                                     .on_progress = [&] { session.watchdog.beat(); }};
  report_comparisons(
      "cuDNN plans",
      fmt::format("plans for {} at {} px with {} classes, batch {}, in {}", session.card.model,
                  session.card.image_size, session.card.num_classes, plan.training_batch,
                  name_of(plan.precision)),
      [&] { return gpu::check_conv_plans(*session.device->gpu(), plan, options); }, checklist);
}

void check_nccl(Session& session, Checklist& checklist) {
  Communicator& ranks = session.job.ranks;
  gpu::Gpu& gpu = *session.device->gpu();
  const auto begin = [&] { session.watchdog.begin({"checking NCCL", Activity::Kind::shared_work}); };
  const auto failure = [](std::size_t wrong) {
    return wrong == 0 ? "" : fmt::format("{} sums are wrong; try NCCL_P2P_DISABLE=1", wrong);
  };
  begin();
  comm::Fabric* const fabric = session.device->fabric();
  if (fabric == nullptr) {
    connect_gpus(gpu, ranks, session.config.stall_timeout);
    return checklist.pass("NCCL allreduce: NCCL starts. One GPU has nothing to sum, so no sum is checked");
  }
  checklist.on_every_rank("NCCL allreduce", fmt::format("every sum over {} GPU(s) is right", ranks.size()),
                          failure(gpu::count_wrong_sums(gpu, *fabric, ranks.rank(), ranks.size())));
  for (const comm::CheckedExchange& kind : comm::checked_exchanges) {
    begin();
    checklist.on_every_rank(fmt::format("NCCL exchange, {}", kind.name), "every sum is right",
                            failure(comm::count_wrong_sums(*fabric, ranks.topology(), kind)));
  }
}

}  // namespace

void check_cpu(Session& session, Checklist& checklist) {
  const ConvAlgorithm algorithm =
      session.config.conv_algorithm == "direct" ? ConvAlgorithm::direct : ConvAlgorithm::automatic;
  const auto make_backend = [&](const Plan& plan) {
    session.watchdog.beat();  // Each case is progress, and on shared cores they take minutes together.
    return cpu::make_backend(plan, session.budget.threads, algorithm);
  };
  const auto check = [&](std::string_view name, Precision precision) {
    session.watchdog.begin({"checking the CPU back end"});
    report_comparisons(
        name, "results", [&] { return conformance::check_all(precision, make_backend); }, checklist);
  };
  check("CPU back end", Precision::fp32);
  if (on_all(session.job.ranks, cpu::has_bf16())) check("CPU back end in bf16", Precision::bf16);
}

void check_gpu(Session& session, Checklist& checklist) {
  gpu::Gpu& gpu = *session.device->gpu();
  for (const Precision precision : every_precision) {
    if (!on_all(session.job.ranks, gpu.identity().supports(precision))) continue;
    session.watchdog.begin({"checking the CUDA back end"});
    report_comparisons(
        fmt::format("CUDA back end in {}", name_of(precision)), "results",
        [&] { return gpu::check_operations(gpu, precision); }, checklist);
  }
  check_conv_plans(session, checklist);
  check_nccl(session, checklist);
}

}  // namespace trainer

#include "config/conflicts.hpp"

#include <fmt/format.h>

#include <array>

#include "support/error.hpp"

namespace trainer {
namespace {

void refuse_both(const std::string& first, const std::string& second, const char* reason) {
  throw InputError(fmt::format("{} and {} exclude each other, since {}; drop one", first, second, reason));
}

void exclude(const AnyOption& first, const AnyOption& second, const char* reason) {
  if (!first.is_default() && !second.is_default()) refuse_both(first.flag(), second.flag(), reason);
}

void check_communication(const CommunicationOptions& options) {
  exclude(options.fp16_allreduce, options.bf16_allreduce, "gradients travel in one type");
  exclude(options.use_adasum, options.predivide_factor, "Adasum takes no sum to divide");
  if (options.use_adasum() && options.algorithm() == AllreduceAlgorithm::library)
    refuse_both("--use-adasum", "--allreduce-algorithm library", "neither MPI nor NCCL has Adasum");
  for (const AnyOption* of_gradients :
       std::array<const AnyOption*, 4>{&options.fp16_allreduce, &options.bf16_allreduce, &options.use_adasum,
                                       &options.predivide_factor}) {
    exclude(options.average_every, *of_gradients, "ranks that train alone exchange no gradients");
  }
  exclude(options.average_every, options.sync_batch_norm, "ranks that train alone share no statistics");
}

void drop_idle(AnyOption& idle, const AnyOption& cause, const char* refusal) {
  if (!idle.is_default() && cause.source() <= idle.source()) throw InputError(refusal);
  idle.reset();
}

}  // namespace

void resolve_conflicts(Config& config) {
  check_communication(config.communication);
  if (config.optimizer.kind() != OptimizerKind::lars) {
    drop_idle(config.optimizer.lars_trust, config.optimizer.kind,
              "--lars-trust has no effect without --optimizer lars; add that, or drop it");
  }
  if (!config.model.init_weights().empty()) {
    drop_idle(config.model.zero_init_residual, config.model.init_weights,
              "--zero-init-residual has no effect on --init-weights; drop one of them");
  }
  if (ScheduleOptions& schedule = config.schedule; schedule.decay() == LrSchedule::cosine) {
    const char* const refusal = "--lr-steps and --lr-gamma have no effect on --lr-schedule cosine; drop them";
    drop_idle(schedule.milestones, schedule.decay, refusal);
    drop_idle(schedule.gamma, schedule.decay, refusal);
  }
}

}  // namespace trainer

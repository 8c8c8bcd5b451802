#include "cli/communication_flags.hpp"

#include <fmt/format.h>

#include "cli/shared_flags.hpp"
#include "support/error.hpp"
#include "train/tuning.hpp"

namespace trainer {

void add_stall_flag(Flags& flags, Config& config) {
  flags.number("--stall-timeout", config.stall_timeout, 0, 1e9,
               "Seconds without progress that end the job; 0: never");
}

void add_sum_flags(Flags& flags, Config& config) {
  flags.group("Communication");
  flags.number("--fusion-threshold-mb", config.fusion_threshold_mb, 0, 4096, "Size of a bucket of gradients");
  flags.then([&config] { config.fusion_threshold_is_given = true; });
  flags.choice("--allreduce-algorithm", config.allreduce_algorithm,
               {algorithm_names.begin(), algorithm_names.end()},
               "Within nodes and then across them, or MPI's or NCCL's own");
  flags.toggle("--fp16-allreduce", config.fp16_allreduce, "Send gradients in fp16, scaled so that they fit");
  flags.toggle("--bf16-allreduce", config.bf16_allreduce, "Send gradients in bf16");
  add_stall_flag(flags, config);
}

void add_communication_flags(Flags& flags, Config& config) {
  add_sum_flags(flags, config);
  flags.number("--gradient-predivide-factor", config.gradient_predivide_factor, 1e-6, 1e6,
               "Divide gradients by this before their sum, and by the rest after");
  flags.toggle("--use-adasum", config.use_adasum, "Merge gradients with Adasum, at the rate of one rank");
  flags.toggle("--sync-batch-norm", config.sync_batch_norm, "Normalise with the statistics of all ranks");
  flags.number("--average-every", config.average_every, 0, 1e9,
               "Train alone for N steps, then average the models; 0: sum gradients");
  flags.text("--timeline-filename", config.timeline_filename, "FILE",
             "A trace of all ranks' first steps, for Perfetto");
}

void check_communication_flags(const Config& config) {
  const auto exclude = [](bool both, const char* first, const char* second, const char* reason) {
    if (both)
      throw InputError(
          fmt::format("{} and {} exclude each other, since {}; drop one", first, second, reason));
  };
  const bool predivides = config.gradient_predivide_factor != 1;
  exclude(config.fp16_allreduce && config.bf16_allreduce, "--fp16-allreduce", "--bf16-allreduce",
          "gradients travel in one type");
  exclude(config.use_adasum && predivides, "--use-adasum", "--gradient-predivide-factor",
          "Adasum takes no sum to divide");
  exclude(config.use_adasum && config.allreduce_algorithm == "library", "--use-adasum",
          "--allreduce-algorithm library", "neither MPI nor NCCL has Adasum");
  if (config.average_every == 0) return;
  for (const auto& [given, flag] : {std::pair{config.fp16_allreduce, "--fp16-allreduce"},
                                    {config.bf16_allreduce, "--bf16-allreduce"},
                                    {config.use_adasum, "--use-adasum"},
                                    {predivides, "--gradient-predivide-factor"}}) {
    exclude(given, "--average-every", flag, "ranks that train alone exchange no gradients");
  }
  exclude(config.sync_batch_norm, "--average-every", "--sync-batch-norm",
          "ranks that train alone share no statistics");
}

}  // namespace trainer

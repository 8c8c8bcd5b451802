#include "cli/shared_flags.hpp"
#include "support/error.hpp"

namespace trainer {

void add_communication_flags(Flags& flags, Config& config) {
  flags.group("Communication");
  flags.number("--fusion-threshold-mb", config.fusion_threshold_mb, 0, 4096, "Size of a bucket of gradients");
  flags.toggle("--fp16-allreduce", config.fp16_allreduce, "Not supported");
  flags.toggle("--use-adasum", config.use_adasum, "Not supported");
  flags.number("--gradient-predivide-factor", config.gradient_predivide_factor, 1e-6, 1e6,
               "Only 1 is supported");
  flags.number("--stall-timeout", config.stall_timeout, 0, 1e9,
               "Seconds without progress that end the job; 0: never");
}

void check_communication_flags(const Config& config) {
  if (config.fp16_allreduce || config.use_adasum || config.gradient_predivide_factor != 1) {
    throw InputError(
        "gradients are always averaged in fp32; drop --fp16-allreduce, --use-adasum and "
        "--gradient-predivide-factor");
  }
}

}  // namespace trainer

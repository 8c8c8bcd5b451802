#include "doctor/doctor.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/flags.hpp"

namespace trainer {

Invocation parse_doctor(const Arguments& arguments) {
  Config config{.command = "doctor"};
  double megabytes = 25;
  Flags flags("trainer doctor",
              "Says what was built, and checks the ranks' binding, an allreduce and the back ends.",
              "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer doctor");
  flags.choice("--backend", config.backend, {"auto", "cpu", "cuda"}, "cuda fails unless a GPU is usable");
  flags.action("--no-cuda", [&config] { config.backend = "cpu"; }, "The same as --backend cpu");
  flags.number("--threads", config.threads, 1, 4096, "OpenMP threads a rank [its share of the cores]");
  flags.number("--allreduce-mb", megabytes, 1, 4096, "Size of the allreduce");
  flags.number("--stall-timeout", config.stall_timeout, 0, 1e9, "Seconds that one check may take; 0: any");

  if (!flags.parse(arguments)) return printing(flags.help());
  return {fmt::format("trainer doctor\n--backend {}\n--allreduce-mb {}\n", config.backend, megabytes),
          [=](const Job& job) { return doctor(config, megabytes, job); }};
}

}  // namespace trainer

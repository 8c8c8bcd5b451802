#include "train/job.hpp"

#include <fmt/format.h>

#include <exception>

#include "support/progress.hpp"

namespace trainer {

void abort_job(const Job& job, const Error& error) {
  const Identity& self = job.world.identity();
  print_error(self.size == 1 ? error.what()
                             : fmt::format("on rank {} on {}: {}", self.rank, self.host, error.what()));
  job.ranks.abort(error.code());
  std::terminate();  // Never reached, but compilers do not trust an override not to return.
}

}  // namespace trainer

#include "runtime/job.hpp"

#include <fmt/format.h>

#include <exception>
#include <sstream>

#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"

namespace trainer {

void abort_job(const Job& job, const Error& error) {
  const Identity& self = job.world.identity();
  print_error(self.size == 1 ? error.what()
                             : fmt::format("on rank {} on {}: {}", self.rank, self.host, error.what()));
  job.ranks.abort(error.code());
  std::terminate();  // This is never reached, but compilers do not trust an override not to return.
}

void run_guarded(const Job& job, const std::function<void()>& body,
                 const std::function<void(const std::string&)>& on_failure) {
  try {
    body();
  } catch (const SharedError& error) {
    if (on_failure) on_failure(error.what());
    throw;
  } catch (...) {
    const Error error = current_error();
    if (on_failure) on_failure(error.what());
    abort_job(job, error);
  }
}

void fill_in_from_root(Communicator& ranks, AnyOption& option, const std::string& value) {
  const std::string text = broadcast_text(ranks, value);
  if (!option.is_given() && !text.empty()) option.parse(text, {});
}

void require_agreement(Communicator& ranks, const std::string& settings) {
  const std::string own = fmt::format("version {}\n{}", version_and_commit(), settings);
  std::istringstream theirs(broadcast_text(ranks, own));
  run_collectively(ranks, [&] {
    std::istringstream ours(own);
    for (std::string line, first; std::getline(ours, line) && std::getline(theirs, first);) {
      if (line == first) continue;
      throw InputError(
          fmt::format("ranks disagree: this one has '{}' where rank 0 has '{}'; start all of them with "
                      "the same program and flags",
                      line, first));
    }
  });
}

}  // namespace trainer

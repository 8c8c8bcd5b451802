#include "tools/doctor/checklist.hpp"

#include <fmt/format.h>

#include <vector>

#include "support/progress.hpp"

namespace trainer {

void Checklist::warn(std::string_view text) {
  ++warnings_;
  print("warn", text);
}

void Checklist::fail(std::string_view text) {
  ++failures_;
  print("FAIL", text);
}

void Checklist::on_every_rank(std::string_view check, std::string_view success, const std::string& failure) {
  const Identity& self = job_.world.identity();
  std::vector<std::string> failures = job_.ranks.gather(
      failure.empty() ? "" : fmt::format("rank {} on {}: {}", self.rank, self.host, failure));
  std::erase(failures, "");
  if (failures.empty()) return pass(fmt::format("{}: {}", check, success));
  fail(fmt::format("{}: {} of {} rank(s) failed, first {}", check, failures.size(), self.size,
                   failures.front()));
}

ExitCode Checklist::finish() const {
  if (job_.ranks.is_root()) print_line(fmt::format("\n{} failure(s), {} warning(s)", failures_, warnings_));
  bool failed = failures_ > 0;
  job_.ranks.broadcast(std::as_writable_bytes(std::span(&failed, 1)), 0);
  return failed ? ExitCode::failed : ExitCode::done;
}

void Checklist::print(std::string_view verdict, std::string_view text) const {
  if (job_.ranks.is_root()) print_line(fmt::format("{:6}{}", verdict, text));
}

}  // namespace trainer

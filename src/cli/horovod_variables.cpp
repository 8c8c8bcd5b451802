#include "cli/horovod_variables.hpp"

#include <fmt/format.h>

#include "support/environment.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

std::optional<double> number_in(const char* variable, double most, const char* expected) {
  const std::optional<std::string> text = environment(variable);
  if (!text) return std::nullopt;
  if (const std::optional<double> number = parse_number<double>(*text, 0, most)) return number;
  throw InputError(fmt::format("{} cannot be '{}'; give {}, or unset it", variable, *text, expected));
}

}  // namespace

void apply_horovod_variables(const Flags& flags, Config& config) {
  constexpr double megabyte = 1 << 20;
  if (!flags.was_given("--fusion-threshold-mb")) {
    if (const auto bytes = number_in("HOROVOD_FUSION_THRESHOLD", 4096 * megabyte, "bytes, up to 4 GiB")) {
      config.fusion_threshold_mb = *bytes / megabyte;
      config.fusion_threshold_is_given = true;
    }
  }
  if (!flags.was_given("--autotune"))
    config.autotune = number_in("HOROVOD_AUTOTUNE", 1e9, "1 or 0").value_or(0) > 0;
  // DYNAMIC names no file. It leaves the timeline to a call in the user's script.
  const std::string timeline = environment("HOROVOD_TIMELINE").value_or("");
  if (!flags.was_given("--timeline-filename") && timeline != "DYNAMIC") config.timeline_filename = timeline;
}

}  // namespace trainer

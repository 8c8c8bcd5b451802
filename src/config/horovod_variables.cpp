#include "config/horovod_variables.hpp"

#include <fmt/format.h>

#include "support/environment.hpp"

namespace trainer {
namespace {

std::optional<double> number_in(const char* variable, double most, const char* expected) {
  const std::optional<std::string> text = environment(variable);
  if (!text) return std::nullopt;
  if (const std::optional<double> number = syntax::parse_number<double>(*text, {0, most})) return number;
  syntax::refuse(variable, *text, fmt::format("give {}, or unset it", expected));
}

}  // namespace

void apply_horovod_variables(Config& config) {
  constexpr double megabyte = 1 << 20;
  if (auto& threshold = config.communication.fusion_threshold_mb; !threshold.is_given()) {
    // It counts as given, so that --autotune leaves it alone.
    if (const auto bytes = number_in("HOROVOD_FUSION_THRESHOLD", 4096 * megabyte, "bytes, up to 4 GiB"))
      threshold.parse(to_text(*bytes / megabyte), {Source::Kind::environment});
  }
  if (!config.device.autotune.is_given())
    config.device.autotune.set(number_in("HOROVOD_AUTOTUNE", 1e9, "1 or 0").value_or(0) > 0);
  // DYNAMIC names no file. It leaves the timeline to a call in the user's script.
  const std::string timeline = environment("HOROVOD_TIMELINE").value_or("");
  if (!config.output.timeline.is_given() && timeline != "DYNAMIC") config.output.timeline.set(timeline);
}

}  // namespace trainer

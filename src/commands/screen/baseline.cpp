#include "commands/screen/baseline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text_file.hpp"

namespace trainer::screen {
namespace {

/// The threads and the precision are known only later, and are part of the hardware's name.
std::vector<std::string> differences_in_work(const Config& config, const nlohmann::json& recorded) {
  std::vector<std::string> differences;
  for (const AnyOption* option : std::initializer_list<const AnyOption*>{
           &config.model.name, &config.model.stem, &config.model.num_classes, &config.data.image_size,
           &config.training.batch_size, &config.device.conv_algorithm, &config.screen.link_mb}) {
    const nlohmann::json& before = recorded.at(option->key());
    if (before == std::visit([](const auto& value) { return nlohmann::json(value); }, option->setting()))
      continue;
    differences.push_back(
        fmt::format("{} {}", option->flag(), before.is_string() ? before.get<std::string>() : before.dump()));
  }
  return differences;
}

}  // namespace

std::string read_baseline(const Config& config) {
  const std::string& path = config.screen.baseline();
  try {
    const nlohmann::json record = nlohmann::json::parse(plain_text(MappedFile(path).text()));
    std::string summary = record.at("screen").dump();
    parse_baseline(summary);
    const std::vector<std::string> differences = differences_in_work(config, record.at("config"));
    if (differences.empty()) return summary;
    throw InputError(
        fmt::format("--baseline {} timed other work, with {}; give those flags, or another baseline", path,
                    fmt::join(differences, " ")));
  } catch (const nlohmann::json::exception&) {
    throw InputError(fmt::format(
        "--baseline {} is no record of a finished screen; name one of results/screen-*.json", path));
  }
}

Baseline parse_baseline(const std::string& text) {
  const nlohmann::json summary = nlohmann::json::parse(text);
  Baseline baseline;
  for (const nlohmann::json& hardware : summary.at("hardware"))
    baseline.images_per_second_per_rank[hardware.at("name")] = hardware.at("images_per_second_per_rank");
  if (summary.contains("link_bytes_per_second"))
    baseline.link_bytes_per_second = summary["link_bytes_per_second"].get<double>();
  return baseline;
}

}  // namespace trainer::screen

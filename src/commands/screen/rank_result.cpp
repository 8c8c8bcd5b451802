#include "commands/screen/rank_result.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/checksum.hpp"

namespace trainer {

static void to_json(nlohmann::json& json, const EnergyReading& reading) {
  json = {reading.seconds, reading.reads_node, reading.has_gpu};
  for (const std::optional<double>& joules : reading.joules) json.push_back(joules.value_or(0));
}

static void from_json(const nlohmann::json& json, EnergyReading& reading) {
  reading = {.seconds = json.at(0), .reads_node = json.at(1), .has_gpu = json.at(2)};
  for (std::size_t i = 0; i < energy_source_count; ++i) {
    if (const double joules = json.at(3 + i); joules > 0) reading.joules[i] = joules;
  }
}

namespace screen {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkResult, round, partner, outcome, bytes, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankResult, hardware, kernels, gpu_uuid, images_per_second, retests,
                                   checksums, repeats, error, error_code, energy, links, placement, backend,
                                   precision, is_emulated, libraries)

void add_retest(RankResult& result, const RankResult& retest) {
  result.retests.push_back(retest.images_per_second);
  for (const std::uint64_t checksum : retest.checksums) {
    if (std::ranges::count(result.checksums, checksum) == 0) result.checksums.push_back(checksum);
  }
  if (!result.error.empty()) return;
  result.error = retest.error;
  result.error_code = retest.error_code;
}

// The sender is under suspicion, so its result travels behind a checksum.
std::string serialize(const RankResult& result) {
  const std::string text =
      nlohmann::json(result).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return std::to_string(checksum(text)) + " " + text;
}

std::optional<RankResult> parse_rank_result(const std::string& bytes) {
  const std::size_t space = bytes.find(' ');
  const std::string text = bytes.substr(space + 1);
  if (bytes.substr(0, space) != std::to_string(checksum(text))) return std::nullopt;
  return nlohmann::json::parse(text).get<RankResult>();
}

bool Results::is_silent(const Node& node) const {
  return std::ranges::any_of(node.ranks, [&](int rank) { return !ranks.at(rank); });
}

std::string Results::hardware_of(const Node& node) const {
  for (const int rank : node.ranks) {
    if (ranks.at(rank) && !ranks[rank]->hardware.empty()) return ranks[rank]->hardware;
  }
  return {};
}

}  // namespace screen
}  // namespace trainer

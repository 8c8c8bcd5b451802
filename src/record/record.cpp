#include "record/record.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer {

std::string NodeKind::description() const {
  return fmt::format("{}, {} on {}", join({gpu, cpu}, " with "), instruction_set, join_distinct(hosts, 3));
}

const EpochSummary* best_epoch(std::span<const EpochSummary> epochs) {
  while (!epochs.empty() && epochs.front().before_changes) epochs = epochs.subspan(1);
  const auto best = std::ranges::max_element(epochs, {}, [](const EpochSummary& epoch) {
    return epoch.val_class_mean ? epoch.val_class_mean : epoch.val_top1;
  });
  return best != epochs.end() && best->val_top1 ? &*best : nullptr;
}

TrainingCost cost_of(std::span<const EpochSummary> epochs) {
  const auto add = [](std::optional<double>& sum, std::optional<double> term) {
    sum = sum && term > 0 ? std::optional(*sum + *term) : std::nullopt;
  };
  TrainingCost cost{0, 0, 0, 0};
  for (const EpochSummary& epoch : epochs) {
    add(cost.seconds, epoch.seconds + epoch.val_seconds.value_or(0));
    add(cost.training_seconds, epoch.seconds);
    add(cost.node_seconds, epoch.node_seconds);
    add(cost.flops, epoch.flops);
  }
  return cost;
}

TimeToTarget time_to_target(std::span<const EpochSummary> epochs, double top1) {
  const auto first =
      std::ranges::find_if(epochs, [&](const EpochSummary& epoch) { return epoch.reaches(top1); });
  if (first == epochs.end()) return {top1};
  const TrainingCost cost = cost_of({epochs.begin(), first + 1});
  return {top1, true, first->epoch, cost.seconds, cost.training_seconds};
}

std::vector<const ScreenedNode*> nodes_to_list(std::span<const ScreenedNode> all, std::size_t most) {
  constexpr std::size_t slowest_sound_nodes = 5;
  std::vector<const ScreenedNode*> nodes;
  for (const ScreenedNode& node : all) nodes.push_back(&node);
  if (all.size() <= most) return nodes;
  std::ranges::stable_sort(nodes, {}, [](const ScreenedNode* node) {
    return std::pair(node->is_ok(), node->against_peers.value_or(1));
  });
  const std::size_t bad = all.size() - std::ranges::count_if(all, &ScreenedNode::is_ok);
  nodes.resize(std::min(all.size(), bad + slowest_sound_nodes));
  return nodes;
}

std::string verdict_of(std::span<const AcceptanceCheck> checks) {
  std::string failed, skipped;
  for (const AcceptanceCheck& check : checks) {
    if (check.outcome == CheckOutcome::failed) failed = join({failed, check.name}, ", ");
    if (check.outcome == CheckOutcome::skipped) skipped = join({skipped, check.name}, ", ");
  }
  return (failed.empty() ? "Accepted." : "Not accepted, for: " + failed + ".") +
         (skipped.empty() ? "" : " Not checked: " + skipped + ".");
}

void Record::note(const AnyOption& option, const Setting& value) {
  if (const auto found = config.find(option.key()); found != config.end()) found->second = value;
}

std::string Record::text(const std::string& key) const {
  return config.contains(key) ? to_text(config.at(key)) : "";
}

double Record::number(const std::string& key) const {
  constexpr syntax::Limits limits{0, 1e9};
  if (!config.contains(key)) return 0;
  if (const std::optional<double> value = syntax::parse_number<double>(text(key), limits)) return *value;
  throw InputError(fmt::format("config.{} is not a number from 0 to {:g}", key, limits.most));
}

}  // namespace trainer

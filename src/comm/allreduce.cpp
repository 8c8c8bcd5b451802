#include "comm/allreduce.hpp"

#include <algorithm>
#include <map>

namespace trainer::comm {
namespace {

constexpr int preferred_width = 8;
/// A large prime number of nodes makes one team of them all, whose messages are too many and too small.
constexpr int widest_by_default = 64;

/// The ranks of each node.
std::vector<std::vector<int>> ranks_by_node(const Seating& seating) {
  std::map<int, std::vector<int>> found;
  for (int rank = 0; rank < seating.size(); ++rank) found[seating.nodes[rank]].push_back(rank);
  std::vector<std::vector<int>> nodes;
  nodes.reserve(found.size());
  for (auto& node : found) nodes.push_back(std::move(node.second));
  return nodes;
}

int count_of(const std::vector<int>& ranks) { return static_cast<int>(ranks.size()); }

void append_factors(int number, std::vector<int>& factors) {
  while (number > 1) {
    int factor = preferred_width;
    while (number % factor != 0) --factor;
    if (factor == 1) {
      for (factor = preferred_width + 1; number % factor != 0;) ++factor;
    }
    factors.push_back(factor);
    number /= factor;
  }
}

struct Grid {
  explicit Grid(const Seating& seating)
      : nodes(ranks_by_node(seating)), carriers(count_of(std::ranges::min(nodes, {}, count_of))) {
    append_factors(carriers, widths);
    append_factors(static_cast<int>(nodes.size()), widths);
  }

  std::vector<std::vector<int>> nodes;
  int carriers;
  /// Of each stage. A carrier's place, node * carriers + its local number, has a digit for each.
  std::vector<int> widths;
};

}  // namespace

std::vector<Team> plan_stages(const Seating& seating) {
  const Grid grid(seating);
  const auto home = std::ranges::find(grid.nodes, seating.nodes[seating.rank],
                                      [&](const std::vector<int>& ranks) { return seating.nodes[ranks[0]]; });
  const int local = static_cast<int>(std::ranges::find(*home, seating.rank) - home->begin());

  std::vector<Team> stages;
  Team handover{{}, local / grid.carriers, 1};
  for (int i = local % grid.carriers; i < count_of(*home); i += grid.carriers) {
    handover.members.push_back((*home)[i]);
  }
  if (handover.size() > 1) stages.push_back(handover);
  if (local >= grid.carriers) return stages;

  const int place = static_cast<int>(home - grid.nodes.begin()) * grid.carriers + local;
  for (int stride = 1; const int width : grid.widths) {
    Team& team = stages.emplace_back(Team{{}, place / stride % width, width});
    for (int member = 0; member < width; ++member) {
      const int other = place + (member - team.self) * stride;
      team.members.push_back(grid.nodes[other / grid.carriers][other % grid.carriers]);
    }
    stride *= width;
  }
  return stages;
}

int widest_stage(const Seating& seating) {
  const Grid grid(seating);
  int widest = (count_of(std::ranges::max(grid.nodes, {}, count_of)) + grid.carriers - 1) / grid.carriers;
  for (const int width : grid.widths) widest = std::max(widest, width);
  return widest;
}

Allreduce::Allreduce(Fabric& fabric, const Seating& seating, Algorithm algorithm) : algorithm_(algorithm) {
  if (algorithm == Algorithm::automatic) {
    const bool library = fabric.knows_topology() || widest_stage(seating) > widest_by_default;
    algorithm_ = library ? Algorithm::library : Algorithm::hierarchical;
  }
  if (algorithm_ == Algorithm::hierarchical) stages_ = plan_stages(seating);
  for (const Team& team : stages_) fabric.assemble(team);
}

void Allreduce::sum(Task& task, Values values, void* inbox) const {
  if (algorithm_ == Algorithm::library) return task.sum(values, inbox);
  sum_from(0, task, values, inbox);
}

void Allreduce::sum_from(std::size_t stage, Task& task, Values values, void* inbox) const {
  // The members of a team have all had the same shares so far, so they agree on what is empty.
  if (stage == stages_.size() || values.count == 0) return;
  const Team& team = stages_[stage];
  const Values own = values.part(team.own_share(values.count));
  task.scatter(team, values, inbox);
  task.compute(Add{own, inbox, team.size() - 1});
  sum_from(stage + 1, task, own, inbox);
  task.gather(team, values);
}

std::size_t Allreduce::inbox_size(const Seating& seating, std::size_t count) {
  std::size_t size = count;
  for (const Team& team : plan_stages(seating)) {
    const std::size_t largest_share = count / team.owners + Parameter::alignment;
    size = std::max(size, (team.size() - 1) * largest_share);
  }
  return size;
}

}  // namespace trainer::comm

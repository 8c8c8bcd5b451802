#include "comm/allreduce.hpp"

#include <algorithm>
#include <map>

namespace trainer::comm {
namespace {

constexpr int preferred_width = 8;

/// The ranks of each node.
std::vector<std::vector<int>> ranks_by_node(const Topology& topology) {
  std::map<int, std::vector<int>> found;
  for (int rank = 0; rank < topology.size(); ++rank) found[topology.nodes[rank]].push_back(rank);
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
  explicit Grid(const Topology& topology)
      : nodes(ranks_by_node(topology)), carriers(count_of(std::ranges::min(nodes, {}, count_of))) {
    append_factors(carriers, widths);
    append_factors(static_cast<int>(nodes.size()), widths);
  }

  std::vector<std::vector<int>> nodes;
  int carriers;
  /// Of each stage. A carrier's place, node * carriers + its local number, has a digit for each.
  std::vector<int> widths;
};

}  // namespace

std::vector<RankGroup> plan_stages(const Topology& topology) {
  const Grid grid(topology);
  const auto home = std::ranges::find(grid.nodes, topology.nodes[topology.rank],
                                      [&](const std::vector<int>& ranks) { return topology.nodes[ranks[0]]; });
  const int local = static_cast<int>(std::ranges::find(*home, topology.rank) - home->begin());

  std::vector<RankGroup> stages;
  RankGroup handover{{}, local / grid.carriers, 1};
  for (int i = local % grid.carriers; i < count_of(*home); i += grid.carriers) {
    handover.members.push_back((*home)[i]);
  }
  if (handover.size() > 1) stages.push_back(handover);
  if (local >= grid.carriers) return stages;

  const int place = static_cast<int>(home - grid.nodes.begin()) * grid.carriers + local;
  for (int stride = 1; const int width : grid.widths) {
    RankGroup& team = stages.emplace_back(RankGroup{{}, place / stride % width, width});
    for (int member = 0; member < width; ++member) {
      const int other = place + (member - team.self) * stride;
      team.members.push_back(grid.nodes[other / grid.carriers][other % grid.carriers]);
    }
    stride *= width;
  }
  return stages;
}

int widest_stage(const Topology& topology) {
  const Grid grid(topology);
  int widest = (count_of(std::ranges::max(grid.nodes, {}, count_of)) + grid.carriers - 1) / grid.carriers;
  for (const int width : grid.widths) widest = std::max(widest, width);
  return widest;
}

Allreduce::Allreduce(Fabric& fabric, const Topology& topology, AllreduceAlgorithm algorithm) : algorithm_(algorithm) {
  if (algorithm == AllreduceAlgorithm::automatic)
    algorithm_ = default_allreduce(fabric.knows_topology(), widest_stage(topology));
  if (algorithm_ == AllreduceAlgorithm::hierarchical) stages_ = plan_stages(topology);
  for (const RankGroup& team : stages_) fabric.assemble(team);
}

void Allreduce::sum(Task& task, Values values, void* inbox) const {
  if (algorithm_ == AllreduceAlgorithm::library) return task.sum(values, inbox);
  sum_from(0, task, values, inbox);
}

void Allreduce::sum_from(std::size_t stage, Task& task, Values values, void* inbox) const {
  // The members of a team have all had the same shares so far, so they agree on what is empty.
  if (stage == stages_.size() || values.count == 0) return;
  const RankGroup& team = stages_[stage];
  const Values own = values.part(team.own_share(values.count));
  task.scatter(team, values, inbox);
  task.compute(Add{own, inbox, team.size() - 1});
  sum_from(stage + 1, task, own, inbox);
  task.gather(team, values);
}

std::size_t Allreduce::inbox_size(const Topology& topology, std::size_t count) {
  std::size_t size = count;
  for (const RankGroup& team : plan_stages(topology)) {
    const std::size_t largest_share = count / team.owners + Parameter::alignment;
    size = std::max(size, (team.size() - 1) * largest_share);
  }
  return size;
}

}  // namespace trainer::comm

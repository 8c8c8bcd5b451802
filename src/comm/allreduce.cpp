#include "comm/allreduce.hpp"

#include <algorithm>
#include <map>

namespace trainer::comm {
namespace {

constexpr int preferred_width = 8;

/// Returns the ranks of each node.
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

struct RankGrid {
  explicit RankGrid(const Topology& topology)
      : nodes(ranks_by_node(topology)), active_per_node(count_of(std::ranges::min(nodes, {}, count_of))) {
    append_factors(active_per_node, widths);
    append_factors(static_cast<int>(nodes.size()), widths);
  }

  std::vector<std::vector<int>> nodes;
  int active_per_node;
  /// Holds the group size of each stage. An active rank's position, node * active_per_node + its local index,
  /// is a mixed-radix number with one digit for each stage.
  std::vector<int> widths;
};

}  // namespace

std::vector<RankGroup> plan_stages(const Topology& topology) {
  const RankGrid grid(topology);
  const auto own_node =
      std::ranges::find(grid.nodes, topology.nodes[topology.rank],
                        [&](const std::vector<int>& ranks) { return topology.nodes[ranks[0]]; });
  const int local = static_cast<int>(std::ranges::find(*own_node, topology.rank) - own_node->begin());

  std::vector<RankGroup> stages;
  RankGroup fold_in{{}, local / grid.active_per_node, 1};
  for (int i = local % grid.active_per_node; i < count_of(*own_node); i += grid.active_per_node) {
    fold_in.members.push_back((*own_node)[i]);
  }
  if (fold_in.size() > 1) stages.push_back(fold_in);
  if (local >= grid.active_per_node) return stages;

  const int position = static_cast<int>(own_node - grid.nodes.begin()) * grid.active_per_node + local;
  for (int stride = 1; const int width : grid.widths) {
    RankGroup& group = stages.emplace_back(RankGroup{{}, position / stride % width, width});
    for (int member = 0; member < width; ++member) {
      const int other = position + (member - group.self) * stride;
      group.members.push_back(grid.nodes[other / grid.active_per_node][other % grid.active_per_node]);
    }
    stride *= width;
  }
  return stages;
}

int widest_stage(const Topology& topology) {
  const RankGrid grid(topology);
  int widest = (count_of(std::ranges::max(grid.nodes, {}, count_of)) + grid.active_per_node - 1) /
               grid.active_per_node;
  for (const int width : grid.widths) widest = std::max(widest, width);
  return widest;
}

AllreduceAlgorithm resolve_allreduce(AllreduceAlgorithm algorithm, const Fabric& fabric,
                                     const Topology& topology) {
  if (algorithm != AllreduceAlgorithm::automatic) return algorithm;
  return default_allreduce(fabric.knows_topology(), widest_stage(topology));
}

Allreduce::Allreduce(Fabric& fabric, const Topology& topology, AllreduceAlgorithm algorithm,
                     bool between_nodes)
    : algorithm_(resolve_allreduce(algorithm, fabric, topology)) {
  if (algorithm_ == AllreduceAlgorithm::hierarchical) stages_ = plan_stages(topology);
  std::erase_if(stages_, [&](const RankGroup& group) {
    return between_nodes && topology.nodes[group.members[0]] == topology.nodes[group.members[1]];
  });
  for (const RankGroup& group : stages_) fabric.prepare_group(group);
}

void Allreduce::sum(Task& task, DeviceSpan values, void* recv_buffer) const {
  if (algorithm_ == AllreduceAlgorithm::library) return task.sum(values, recv_buffer);
  sum_from(0, task, values, recv_buffer);
}

void Allreduce::sum_from(std::size_t stage, Task& task, DeviceSpan values, void* recv_buffer) const {
  // The members of a group have owned the same shards so far, so they agree on whether `values` is empty.
  if (stage == stages_.size() || values.count == 0) return;
  const RankGroup& group = stages_[stage];
  const DeviceSpan own = values.part(group.own_shard(values.count));
  task.scatter(group, values, recv_buffer);
  task.compute(AddTerms{own, recv_buffer, group.size() - 1});
  sum_from(stage + 1, task, own, recv_buffer);
  task.gather(group, values);
}

std::size_t Allreduce::recv_buffer_size(const Topology& topology, std::size_t count) {
  std::size_t size = count;
  for (const RankGroup& group : plan_stages(topology)) {
    const std::size_t largest_shard = count / group.owners + Parameter::alignment;
    size = std::max(size, (group.size() - 1) * largest_shard);
  }
  return size;
}

}  // namespace trainer::comm

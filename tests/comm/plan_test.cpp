// Tests the planning of reductions, including job sizes that are too large to run in a test.
#include <gtest/gtest.h>

#include <map>

#include "comm/autotune.hpp"
#include "model/resnet.hpp"

namespace trainer::comm {
namespace {

Topology in_blocks(const std::vector<int>& ranks_by_node) {
  Topology topology{0, {}};
  for (int node = 0; const int ranks : ranks_by_node)
    topology.nodes.insert(topology.nodes.end(), ranks, node++);
  return topology;
}

/// Returns how many elements each node sends to other nodes in a hierarchical sum of `count`.
std::map<int, std::size_t> sent_by_node(Topology topology, std::size_t count) {
  std::map<int, std::size_t> sent;
  for (topology.rank = 0; topology.rank < topology.size(); ++topology.rank) {
    const int home = topology.nodes[topology.rank];
    std::size_t held = count;
    for (const RankGroup& group : plan_stages(topology)) {
      EXPECT_EQ(group.members.at(group.self), topology.rank);
      for (int member = 0; member < group.size(); ++member) {
        if (topology.nodes[group.members[member]] == home) continue;
        sent[home] += group.shard(member, held).size + group.own_shard(held).size;
      }
      held = group.own_shard(held).size;
    }
  }
  return sent;
}

TEST(Stages, EachNodeSendsTheMinimumHoweverManyRanksItHolds) {
  constexpr std::size_t count = 1 << 24;
  for (const Topology& topology :
       {in_blocks({4, 4}), in_blocks({3, 1}), in_blocks({8, 5, 6}), in_blocks(std::vector(11, 12)),
        in_blocks(std::vector(48, 8)), Topology{0, {0, 1, 2, 0, 1, 2, 0}}}) {
    const std::map<int, std::size_t> sent = sent_by_node(topology, count);
    const double nodes = static_cast<double>(sent.size());
    ASSERT_GT(nodes, 1);
    for (const auto& [node, elements] : sent)
      EXPECT_NEAR(1.0 * elements / count, 2 * (nodes - 1) / nodes, 1e-3);
  }
}

TEST(Stages, ARankOf8192HasFewPeersAndNoMoreMemoryThanOneOf16) {
  Topology large = in_blocks(std::vector(1024, 8));
  large.rank = 5000;
  int peers = 0;
  for (const RankGroup& group : plan_stages(large)) peers += group.size() - 1;
  EXPECT_EQ(peers, 29);
  EXPECT_EQ(widest_stage(large), 8);
  EXPECT_EQ(widest_stage(in_blocks(std::vector(67, 8))), 67);

  const Network network = build_network(find_model("resnet50"), 224, 1000);
  const ExchangeOptions options{.bucket_bytes = 16 << 20, .wire = DataType::fp16};
  EXPECT_EQ(Exchange::bytes_needed(large, network, options),
            Exchange::bytes_needed(in_blocks({8, 8}), network, options));
}

TEST(Buckets, TheLateOnesAreAQuarterOfResNet50AndNeededLate) {
  const Network network = build_network(find_model("resnet50"), 64, 200);
  const std::vector<Bucket> buckets = plan_buckets(network, 16 << 20);
  const Range late = late_buckets(network, buckets);
  ASSERT_EQ(late.size, 1U);
  const Bucket& bucket = buckets[late.offset];
  EXPECT_NEAR(1.0 * bucket.range.size / network.flat_size(), 0.25, 0.01);
  EXPECT_TRUE(std::get<ConvLayer>(network.layers[bucket.first_layer]).name.starts_with("layer4.0"));
}

TEST(Autotune, FindsTheFastestOfWhatIsLeftOpen) {
  const Network network = build_network(find_model("resnet50"), 64, 200);
  const ExchangeOptions start{16 << 20, AllreduceAlgorithm::hierarchical};
  const TimeStep time = [](const ExchangeOptions& options) {
    return (options.algorithm == AllreduceAlgorithm::library ? 1 : 2) +
           (options.bucket_bytes == 4 << 20 ? 0 : 0.5);
  };
  const auto choice = [&](SearchSpace space) {
    const ExchangeOptions best = autotune(network, start, space, time);
    return std::pair(best.algorithm, best.bucket_bytes >> 20);
  };
  EXPECT_EQ(choice({true, true}), std::pair(AllreduceAlgorithm::library, 4UL));
  EXPECT_EQ(choice({false, true}), std::pair(AllreduceAlgorithm::hierarchical, 4UL));
  EXPECT_EQ(choice({true, false}), std::pair(AllreduceAlgorithm::library, 16UL));
}

}  // namespace
}  // namespace trainer::comm

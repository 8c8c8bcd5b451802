#include <gtest/gtest.h>

#include "comm/buckets.hpp"
#include "model/resnet.hpp"

namespace trainer {
namespace {

TEST(Buckets, CoverTheBufferInBackwardOrderAndEndSmall) {
  const Network network = build_network(find_model("resnet50"), 64, 200);
  for (const std::size_t megabytes : {0, 1, 16, 4096}) {
    const std::vector<Bucket> buckets = plan_buckets(network, megabytes << 20);
    std::size_t end = network.flat_size();
    for (const Bucket& bucket : buckets) {
      EXPECT_GT(bucket.range.size, 0U);
      EXPECT_EQ(bucket.range.end(), end);
      EXPECT_EQ(bucket.range.offset, network.boundaries[bucket.first_layer]);
      end = bucket.range.offset;
    }
    EXPECT_EQ(end, 0U);
    EXPECT_GE(buckets.back().first_layer, 1);  // Backward never reaches layer 0.
    EXPECT_LT(buckets.back().range.size * sizeof(float), 2U << 20);
  }
}

}  // namespace
}  // namespace trainer

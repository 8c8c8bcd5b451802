#include <gtest/gtest.h>

#include "backend/arena_plan.hpp"
#include "support/random.hpp"

namespace trainer {
namespace {

TEST(Arena, NeverOverlapsLiveTensorsAndReusesTheRest) {
  Random random{1};
  std::vector<Lifetime> tensors(200);
  std::size_t total = 0;
  for (Lifetime& tensor : tensors) {
    const int first = static_cast<int>(random.below(100));
    tensor = {1 + random.below(5000), first, first + static_cast<int>(random.below(10))};
    total += tensor.bytes;
  }
  const ArenaPlan plan = plan_arena(tensors, 64);
  EXPECT_LT(plan.bytes, total / 4);
  for (std::size_t a = 0; a < tensors.size(); ++a) {
    EXPECT_EQ(plan.offsets[a] % 64, 0U);
    EXPECT_LE(plan.offsets[a] + tensors[a].bytes, plan.bytes);
    for (std::size_t b = 0; b < a; ++b) {
      if (tensors[a].last < tensors[b].first || tensors[b].last < tensors[a].first) continue;
      EXPECT_TRUE(plan.offsets[a] + tensors[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + tensors[b].bytes <= plan.offsets[a]);
    }
  }
}

}  // namespace
}  // namespace trainer

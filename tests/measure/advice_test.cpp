#include "measure/advice.hpp"

#include <gtest/gtest.h>

namespace trainer {
namespace {

/// Two nodes sum 100 MB in each step of 0.9 s, as over 1 Gbit/s.
Record over_slow_link() {
  Record record;
  record.layout.nodes = 2;
  record.model = {.gradient_bytes = 100'000'000, .summed_bytes_per_step = 1e8};
  record.throughput = {.timed_steps = 10, .step_seconds = {.mean = 0.9}};
  return record;
}

TEST(SlowLink, IsNamedWithAPeriodThatHidesIt) {
  const std::string advice = advise_on_slow_link(over_slow_link(), 0.55).value_or("");
  EXPECT_NE(advice.find("0.89 Gbit/s"), std::string::npos) << advice;
  EXPECT_TRUE(advice.ends_with("--average-every 32 --outer-momentum 0.5")) << advice;
}

TEST(SlowLink, IsNotBlamedForOtherWaits) {
  EXPECT_FALSE(advise_on_slow_link(over_slow_link(), 0.1));
  Record one_node = over_slow_link(), shared_cores = one_node, fast_link = one_node;
  one_node.layout.nodes = 1;
  shared_cores.layout.oversubscribed = true;
  fast_link.model.summed_bytes_per_step = 2e9;
  for (const Record& record : {one_node, shared_cores, fast_link})
    EXPECT_FALSE(advise_on_slow_link(record, 0.55));
}

}  // namespace
}  // namespace trainer

// Checks when a step sends and applies each bucket.
#include "engine/step.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "comm/collective.hpp"
#include "engine/fakes.hpp"
#include "model/resnet.hpp"

namespace trainer {
namespace {

using fakes::Event;
using Kind = Event::Kind;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class StepSchedule : public testing::Test {
 protected:
  void open(comm::Fabric* fabric, int batches = 1) {
    sync = comm::make_gradient_sync({network, state, device, fabric, ranks, listener}, options);
    step.emplace(StepParts{network, device, *sync, ranks, listener}, loader, BatchSplit{2, batches, 2, 2});
  }

  /// Runs a step, and leaves only its events in the log.
  StepResult run(float rate, bool ends_epoch = false, Votes votes = {}) {
    log.clear();
    return step->run({.rate = rate}, [=] { return votes; }, ends_epoch);
  }

  /// Returns the position in the log of the last such event, or throws.
  std::size_t when(Kind kind, std::size_t index) const {
    for (std::size_t at = log.size(); at-- > 0;) {
      if (log[at].kind == kind && log[at].index == index) return at;
    }
    throw std::logic_error("there was no such event");
  }
  std::size_t count(Kind kind) const { return std::ranges::count(log, kind, &Event::kind); }
  bool is_late(std::size_t bucket) const { return bucket >= late.offset && bucket < late.end(); }

  void expect_each_weight_updated_once() const {
    std::vector<Range> ranges;
    for (const Event& event : log) {
      if (event.kind == Kind::update) ranges.push_back(event.range);
    }
    std::ranges::sort(ranges, {}, &Range::offset);
    std::size_t end = 0;
    for (const Range& range : ranges) EXPECT_EQ(std::exchange(end, range.end()), range.offset);
    EXPECT_EQ(end, network.flat_size());
    EXPECT_EQ(count(Kind::finish_update), 1);
    EXPECT_TRUE(link.in_flight.empty());
  }

  Network network = build_network(find_model("resnet50"), 32, 200);
  TrainingState state{weights_entry, momentum_entry};
  comm::SyncOptions options{.exchange = {.bucket_bytes = 8 << 20}};
  std::vector<Bucket> buckets = plan_buckets(network, options.exchange.bucket_bytes);
  Range late = late_buckets(network, buckets);

  fakes::Log log;
  fakes::Device device{network, log};
  fakes::Link link{log};
  fakes::TwoRanks ranks;
  fakes::Batches loader;
  fakes::SilentListener listener;
  std::unique_ptr<comm::GradientSync> sync;
  std::optional<Step> step;
};

TEST_F(StepSchedule, WithoutAFabricEachRangeIsUpdatedRightBehindBackward) {
  open(nullptr);
  run(1);
  expect_each_weight_updated_once();
  std::size_t last_layer = network.layers.size();
  for (const Event& event : log) {
    if (event.kind == Kind::backward) last_layer = event.index;
    if (event.kind != Kind::update) continue;
    EXPECT_EQ(event.range.offset, network.boundaries[last_layer]);
  }
}

TEST_F(StepSchedule, AnEagerBucketLeavesAsSoonAsBackwardHasPassedIt) {
  open(&link);
  run(1, /*ends_epoch=*/true);
  expect_each_weight_updated_once();
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    if (!is_late(bucket)) {
      EXPECT_EQ(when(Kind::send, bucket), when(Kind::backward, buckets[bucket].first_layer) + 1);
    }
    EXPECT_EQ(when(Kind::update, buckets[bucket].range.offset), when(Kind::receive, bucket) + 1);
  }
}

TEST_F(StepSchedule, BackwardNeverWaitsForASlowLinkButUsesAFastOne) {
  open(&link);
  run(1, /*ends_epoch=*/true);
  EXPECT_GT(when(Kind::receive, 0), when(Kind::backward, 1));
  link.is_instant = true;
  run(1, /*ends_epoch=*/true);
  EXPECT_LT(when(Kind::update, buckets[0].range.offset), when(Kind::backward, buckets[0].first_layer - 1));
}

TEST_F(StepSchedule, ALateBucketIsAppliedWithItsOwnRateJustBeforeForwardNeedsIt) {
  ASSERT_GT(late.size, 0);
  open(&link);
  run(1);
  EXPECT_EQ(link.in_flight.size(), late.size);
  EXPECT_EQ(count(Kind::finish_update), 0);

  run(2);
  const std::size_t first_needed = buckets[late.end() - 1].first_layer;
  for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    const std::size_t update = when(Kind::update, buckets[bucket].range.offset);
    EXPECT_EQ(log[update].rule.rate, is_late(bucket) ? 1 : 2);
    if (!is_late(bucket)) continue;
    EXPECT_GT(update, when(Kind::forward, first_needed - 1));
    EXPECT_LT(update, when(Kind::forward, first_needed));
  }
  EXPECT_EQ(when(Kind::finish_update, 0) + 1, when(Kind::forward, first_needed));
}

TEST_F(StepSchedule, TheWeightsAreWholeAfterAVoteToStopOrToSave) {
  open(&link);
  EXPECT_TRUE(run(1, false, {.stop = true}).votes.stop);
  expect_each_weight_updated_once();
  EXPECT_TRUE(run(1, false, {.checkpoint = true}).votes.checkpoint);
  expect_each_weight_updated_once();
  EXPECT_TRUE(run(1, false, {.record = true}).votes.record);
  EXPECT_FALSE(link.in_flight.empty());
}

TEST_F(StepSchedule, NoBucketIsLateWithLossScalingOrSynchronisedBatchNorm) {
  device.scale.scale = 1024;
  open(&link);
  run(1);
  expect_each_weight_updated_once();

  device.scale = {};
  options.sync_batch_norm = true;
  open(&link);
  run(1);
  expect_each_weight_updated_once();
}

TEST_F(StepSchedule, OnlyTheLastOfSeveralBatchesSendsAndTheUpdateTakesTheirMean) {
  open(&link, /*batches=*/3);
  run(1, /*ends_epoch=*/true);
  expect_each_weight_updated_once();
  EXPECT_EQ(count(Kind::send), buckets.size());
  EXPECT_GT(when(Kind::send, 0), when(Kind::forward, network.layers.size() - 1));
  EXPECT_FALSE(log.front().pass.accumulate);
  EXPECT_TRUE(log[when(Kind::backward, 1)].pass.accumulate);
  EXPECT_FLOAT_EQ(log[when(Kind::update, 0)].rule.gradient_scale, 1.0F / (2 * 3));
}

TEST_F(StepSchedule, AveragingRanksMeetAtEveryThirdStepAndAtAnEpochsEnd) {
  options.average_every = 3;
  open(&link);
  for (int index = 1; index <= 7; ++index) {
    const bool meets = index % 3 == 0 || index == 7;
    const StepResult result = run(1, /*ends_epoch=*/index == 7, {.stop = true});
    expect_each_weight_updated_once();
    EXPECT_EQ(log[when(Kind::update, 0)].rule.gradient_scale, 1);
    EXPECT_EQ(result.votes.stop, meets);
    EXPECT_EQ(result.score.images, meets ? 2 : 0);
    EXPECT_EQ(count(Kind::send), meets ? state.size() * buckets.size() : 0);
    EXPECT_EQ(count(Kind::rescale), meets ? state.size() : 0);
  }
  EXPECT_GT(when(Kind::rescale, static_cast<std::size_t>(Buffer::weights)), when(Kind::finish_update, 0));
}

TEST_F(StepSchedule, ATrialStepSendsEveryBucketAndUpdatesNothing) {
  open(&link);
  sync->begin_step(std::nullopt);
  forward_backward({network, device, *sync, ranks, listener}, {}, {}, /*is_last_batch=*/true);
  sync->finish_backward();
  sync->end_step();
  sync->flush();
  EXPECT_EQ(count(Kind::receive), buckets.size());
  EXPECT_EQ(count(Kind::update) + count(Kind::finish_update), 0);
}

TEST_F(StepSchedule, ARankWhoseLoaderFailsDoesItsPartAndThenAllFail) {
  open(&link);
  loader.is_broken = true;
  EXPECT_THAT([&] { run(1); }, ThrowsMessage<SharedError>(HasSubstr("a bad image")));
  EXPECT_EQ(count(Kind::receive), buckets.size() - late.size);
  EXPECT_TRUE(link.in_flight.empty());
}

TEST_F(StepSchedule, ALossThatIsNotFiniteFailsWithNothingInFlight) {
  open(&link);
  device.loss = NAN;
  EXPECT_THAT([&] { run(1); }, ThrowsMessage<SharedError>(HasSubstr("diverged")));
  EXPECT_TRUE(link.in_flight.empty());
}

}  // namespace
}  // namespace trainer

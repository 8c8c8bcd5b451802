#include <gtest/gtest.h>

#include "model/initialize.hpp"
#include "support/folder.hpp"
#include "train/session.hpp"

namespace trainer {
namespace {

class Replanning : public InFolder {
 protected:
  Replanning() {
    config.model.name.set("tiny");
    config.device.backend.set(BackendKind::cpu);
    config.device.threads.set(1);
    config.output.results_dir.set(folder);
  }

  static RunPlan plan_at(const Resources& resources, int image_size) {
    ModelCard card = resources.card;
    card.image_size = image_size;
    return plan_run(resources, card, {.batch_size = 4});
  }

  static HostState train_a_step(Session& session) {
    session.replica().start_epoch(0, 0, 1);
    session.replica().step().run({.rate = 0.01F, .momentum = 0.9F}, {}, /*ends_epoch=*/true);
    return session.replica().read_state();
  }

  Config config{Command::bench};
  World world;
  StopSignals signals;
  std::unique_ptr<Communicator> ranks = make_single_communicator();
  Job job{world, *ranks, signals};
};

TEST_F(Replanning, GoesOnAtAnotherImageSizeAsAResumedRunWould) {
  Resources resources(config, job);
  Session session(resources, plan_at(resources, 32));
  session.replica().broadcast(Buffer::weights, initial_weights(session.replica().plan().network(), 1));
  const HostState at_32 = train_a_step(session);

  session.replan(plan_at(resources, 48));
  EXPECT_EQ(session.replica().plan().network().image().width, 48);
  EXPECT_TRUE(session.replica().read_state() == at_32);
  const HostState at_48 = train_a_step(session);
  EXPECT_FALSE(at_48 == at_32);

  Session resumed(resources, plan_at(resources, 48));
  resumed.replica().broadcast_state(at_32);
  EXPECT_TRUE(train_a_step(resumed) == at_48);
}

TEST(StepRates, KeepTheSizesApartInTheSpreadOfTheSpeed) {
  EXPECT_EQ(rates_around(2, {{1, 1}, {2, 4}}), (std::vector<double>{2, 2, 3, 1.5}));
}

TEST_F(Replanning, KeepsOnlyTheWeightsForARunThatEvaluates) {
  Resources resources(config, job);
  Session session(resources, plan_at(resources, 32));
  session.replica().broadcast(Buffer::weights, initial_weights(session.replica().plan().network(), 1));
  const HostState trained = train_a_step(session);

  session.replan(plan_run(resources, session.replica().plan().card, {}, /*validation_batch=*/4));
  EXPECT_TRUE(session.replica().read_state() == (HostState{{Buffer::weights, trained.at(Buffer::weights)}}));
  EXPECT_EQ(session.replica().backend().parameters().data(Buffer::momentum), nullptr);
}

}  // namespace
}  // namespace trainer

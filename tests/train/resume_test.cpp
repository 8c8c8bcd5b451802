#include <gmock/gmock.h>

#include "config/every_option.hpp"
#include "train/resume.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

RunSpec resolved(const Config& flags, Precision precision = Precision::fp32) {
  RunSpec spec{flags};
  spec.device.precision.set(flags.device.precision().value_or(precision));
  return spec;
}

std::string refusal_of(const RunState& saved, const RunSpec& spec) {
  try {
    resume_run(saved, "checkpoint", spec, {});
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(EveryOption, IsNamedOnResumeIfItChangesTheResult) {
  const RunState saved = new_run(resolved(Config(Command::train)), {});
  for_each_change(Command::train, [&](const Config& changed, const AnyOption& option) {
    const std::string refusal = refusal_of(saved, resolved(changed));
    if (option.declaration().effect.touches(Aspect::result) || &option == &changed.model.init_weights) {
      EXPECT_THAT(refusal, HasSubstr(option.flag() + " was "));
    } else {
      EXPECT_EQ(refusal, "");
    }
  });
}

TEST(Resuming, TakesMoreEpochsOfACosineButNotFewer) {
  RunSpec spec = resolved(Config(Command::train));
  spec.schedule.decay.set(LrSchedule::cosine);
  const RunState saved = new_run(spec, {});
  spec.training.epochs.set(100);
  EXPECT_EQ(resume_run(saved, "", spec, {}).changes.at(0).now, "100");
  spec.training.epochs.set(80);
  EXPECT_THAT(refusal_of(saved, spec), HasSubstr("--epochs was 90, and is now 80"));
}

TEST(Resuming, SetsTheScoresAsideOnceForAnAllowedChange) {
  RunSpec spec = resolved(Config(Command::train));
  spec.training.target_accuracy.set(0.8);
  RunState state = new_run(spec, {});
  state.epochs.push_back({.epoch = 1, .val_top1 = 0.9});
  spec.identity.validation_images = "other";
  spec.validation.test_flip.set(true);
  spec.checkpoints.allow_changes.set(true);
  state = resume_run(state, "", spec, {});
  EXPECT_FALSE(state.is_finished(spec));
  state.epochs.push_back({.epoch = 2, .val_top1 = 0.5});
  state = resume_run(state, "", spec, {});
  EXPECT_EQ(best_epoch(state.epochs)->epoch, 2);
  EXPECT_FALSE(time_to_target(state.epochs, 0.8).reached);
  EXPECT_EQ(state.changes.size(), 1);
}

TEST(Resuming, ComparesThePrecisionInEffect) {
  Config mixed(Command::train), explicit_bf16(Command::train);
  mixed.device.mixed_precision.set(true);
  explicit_bf16.device.precision.set(Precision::bf16);
  const RunState saved = new_run(resolved(mixed, Precision::bf16), {});
  EXPECT_EQ(refusal_of(saved, resolved(explicit_bf16)), "");
  EXPECT_EQ(resume_run(saved, "", resolved(mixed, Precision::fp16), {}).changes.at(0).now, "fp16");
  EXPECT_THAT(refusal_of(saved, resolved(Config(Command::train))),
              HasSubstr("--precision was bf16, and is now fp32"));
}

TEST(Resuming, InfersThePrecisionOfACheckpointThatSavedOnlyTheFlags) {
  const RunSpec in_fp32 = resolved(Config(Command::train)),
                in_bf16 = resolved(Config(Command::train), Precision::bf16);
  RunState saved = new_run(in_fp32, {});
  saved.recipe["--precision"] = "";
  saved.recipe["--mixed-precision"] = "false";
  saved.recipe["--global-batch-size"] = "0";
  EXPECT_EQ(refusal_of(saved, in_fp32), "");
  EXPECT_THAT(refusal_of(saved, in_bf16), HasSubstr("was fp32 or tf32"));
  saved.recipe["--mixed-precision"] = "true";
  EXPECT_EQ(refusal_of(saved, in_bf16), "");
  saved.loss_scale.scale = 1024;
  EXPECT_EQ(resume_run(saved, "", in_bf16, {}).changes.at(0).before, "fp16");
}

}  // namespace
}  // namespace trainer

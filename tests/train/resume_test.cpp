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

/// A refusal counts as a warning too.
std::string warnings_on_resume(const RunState& saved, const RunSpec& spec) {
  testing::internal::CaptureStderr();
  std::string refusal;
  try {
    starting_state(saved, spec, {});
  } catch (const InputError& error) {
    refusal = error.what();
  }
  return testing::internal::GetCapturedStderr() + refusal;
}

TEST(EveryOption, IsNamedOnResumeIfItChangesTheResult) {
  const RunState saved = starting_state(std::nullopt, resolved(Config(Command::train)), {});
  for_each_change(Command::train, [&](const Config& changed, const AnyOption& option) {
    const std::string warnings = warnings_on_resume(saved, resolved(changed));
    if (option.declaration().effect.touches(Aspect::result)) {
      EXPECT_THAT(warnings, HasSubstr(option.flag() + " was "));
    } else {
      EXPECT_EQ(warnings, "");
    }
  });
}

TEST(Resuming, ComparesThePrecisionInEffect) {
  Config mixed(Command::train), explicit_bf16(Command::train);
  mixed.device.mixed_precision.set(true);
  explicit_bf16.device.precision.set(Precision::bf16);
  const RunState saved = starting_state(std::nullopt, resolved(mixed, Precision::bf16), {});
  EXPECT_EQ(warnings_on_resume(saved, resolved(explicit_bf16)), "");
  EXPECT_THAT(warnings_on_resume(saved, resolved(mixed, Precision::fp16)),
              HasSubstr("--precision was bf16 in the checkpoint, and is fp16"));
}

TEST(Resuming, InfersThePrecisionOfACheckpointThatSavedOnlyTheFlags) {
  const RunSpec in_fp32 = resolved(Config(Command::train)),
                in_bf16 = resolved(Config(Command::train), Precision::bf16);
  RunState saved = starting_state(std::nullopt, in_fp32, {});
  saved.recipe["--precision"] = "";
  saved.recipe["--mixed-precision"] = "false";
  saved.recipe["--global-batch-size"] = "0";
  EXPECT_EQ(warnings_on_resume(saved, in_fp32), "");
  EXPECT_THAT(warnings_on_resume(saved, in_bf16), HasSubstr("was fp32 or tf32"));
  saved.recipe["--mixed-precision"] = "true";
  EXPECT_EQ(warnings_on_resume(saved, in_bf16), "");
  saved.loss_scale.scale = 1024;
  EXPECT_THAT(warnings_on_resume(saved, in_bf16), HasSubstr("was fp16"));
}

}  // namespace
}  // namespace trainer

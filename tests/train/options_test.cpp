// Checks that all which lists options follows from their declarations. No test here names the options it
// covers, so a new one is covered too.
#include <gmock/gmock.h>

#include <type_traits>

#include "commands/config_parser.hpp"
#include "train/resume.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

static_assert(!std::is_default_constructible_v<Effect>,
              "a declaration must not be able to leave out its effect");

/// Gives the option any valid value other than its default.
void change(AnyOption& option) {
  const std::string& choices = option.declaration().placeholder;
  for (const std::string& text :
       {std::string("true"), std::string("64"), std::string("0.5"), choices.substr(choices.rfind('|') + 1)}) {
    try {
      option.parse(text, {Source::Kind::command_line});
      if (!option.is_default()) return;
    } catch (const InputError&) {
      continue;
    }
  }
  FAIL() << "no value fits " << option.flag();
}

/// Calls `check(changed, option)` with one Config for each option of the command, in which only that differs.
void for_each_change(Command command, const std::function<void(const Config&, const AnyOption&)>& check) {
  const std::size_t count = Config(command).options().size();
  ASSERT_GT(count, 5);
  for (std::size_t index = 0; index < count; ++index) {
    Config changed(command);
    AnyOption& option = *changed.options()[index].option;
    SCOPED_TRACE(option.flag());
    change(option);
    check(changed, option);
  }
}

/// A refusal counts as a warning too.
std::string warnings_on_resume(const RunState& saved, const Config& config, const RunConditions& conditions) {
  testing::internal::CaptureStderr();
  std::string refusal;
  try {
    starting_state(saved, config, conditions);
  } catch (const InputError& error) {
    refusal = error.what();
  }
  return testing::internal::GetCapturedStderr() + refusal;
}

TEST(EveryOption, IsInTheHelpInTheRecordAndComparedAmongRanksAsDeclared) {
  for (const Command command : {Command::train, Command::bench, Command::eval, Command::predict,
                                Command::allreduce, Command::doctor}) {
    const Config defaults(command);
    const std::string help = ConfigParser(command, "", "").help().text;
    for_each_change(command, [&](const Config& changed, const AnyOption& option) {
      EXPECT_THAT(help, HasSubstr(" " + option.flag() + " "));
      EXPECT_NE(settings_of(changed).at(option.key()), settings_of(defaults).at(option.key()));
      EXPECT_EQ(describe_shared_settings(changed) == describe_shared_settings(defaults),
                option.declaration().effect.agreement == Effect::Agreement::none);
    });
  }
}

TEST(EveryOption, IsNamedOnResumeIfItChangesTheResult) {
  const RunState saved = starting_state(std::nullopt, Config(Command::train), {});
  for_each_change(Command::train, [&](const Config& changed, const AnyOption& option) {
    const std::string warnings = warnings_on_resume(
        saved, changed, {.precision = changed.device.precision().value_or(Precision::fp32)});
    if (option.declaration().effect.changes_result) {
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
  const RunState saved = starting_state(std::nullopt, mixed, {.precision = Precision::bf16});
  EXPECT_EQ(warnings_on_resume(saved, explicit_bf16, {.precision = Precision::bf16}), "");
  EXPECT_THAT(warnings_on_resume(saved, mixed, {.precision = Precision::fp16}),
              HasSubstr("--precision was bf16 in the checkpoint, and is fp16"));
}

TEST(Resuming, InfersThePrecisionOfACheckpointThatSavedOnlyTheFlags) {
  const Config config(Command::train);
  RunState saved = starting_state(std::nullopt, config, {});
  saved.recipe["--precision"] = "";
  saved.recipe["--mixed-precision"] = "false";
  saved.recipe["--global-batch-size"] = "0";
  EXPECT_EQ(warnings_on_resume(saved, config, {}), "");
  EXPECT_THAT(warnings_on_resume(saved, config, {.precision = Precision::bf16}),
              HasSubstr("was fp32 or tf32"));

  saved.recipe["--mixed-precision"] = "true";
  EXPECT_EQ(warnings_on_resume(saved, config, {.precision = Precision::bf16}), "");
  saved.loss_scale.scale = 1024;
  EXPECT_THAT(warnings_on_resume(saved, config, {.precision = Precision::bf16}), HasSubstr("was fp16"));
}

}  // namespace
}  // namespace trainer

#include <gtest/gtest.h>

#include "config/every_option.hpp"
#include "config/run_spec.hpp"

namespace trainer {
namespace {

using Names = std::vector<std::string>;

Names names_that_differ(const RunDescription& before, const RunDescription& now, Aspect aspect) {
  Names names;
  for (const Difference& difference : differences(before, now, aspect)) names.push_back(difference.name);
  return names;
}

TEST(EveryOption, TellsRunsApartAsDeclaredBothLiveAndInARecord) {
  for (const Command command :
       {Command::train, Command::bench, Command::eval, Command::allreduce, Command::screen}) {
    for_each_change(command, [&](const Config& changed, const AnyOption& option) {
      for (const Aspect aspect :
           {Aspect::agreement, Aspect::result, Aspect::score, Aspect::speed, Aspect::any}) {
        const RunDescription defaults = describe(Config(command), {}, aspect);
        Names expected = option.declaration().effect.touches(aspect) ? Names{option.flag()} : Names{};
        EXPECT_EQ(names_that_differ(defaults, describe(settings_of(changed), {}, aspect), aspect), expected);
        if (aspect == Aspect::agreement && tunes_bucket_size(changed))
          expected.emplace_back("--fusion-threshold-mb");
        EXPECT_EQ(names_that_differ(defaults, describe(changed, {}, aspect), aspect), expected);
      }
    });
  }
}

TEST(RunSpec, NamesOneChangeOfEachInputThatBothRunsKnow) {
  const auto changes = [](const RunIdentity& now, Aspect aspect) {
    const Config config(Command::train);
    const RunIdentity before{"names", "names", "sample", "sample",  "all",
                             "all",   "times", "times",  "classes", "weights"};
    return names_that_differ(describe(config, before, aspect), describe(config, now, aspect), aspect);
  };
  EXPECT_EQ(changes({}, Aspect::score), Names{});
  EXPECT_EQ(changes({"a", "names", "b", "", "c"}, Aspect::result), Names{"the training set's fingerprint"});
  EXPECT_EQ(changes({"names", "", "sample", "", "c"}, Aspect::result),
            Names{"the checksum of all training images"});
  EXPECT_EQ(changes({.validation_images = "d", .classes = "e", .first_weights = "f"}, Aspect::result),
            (Names{"the validation set's fingerprint", "the checksum of the classes", "the first weights"}));
  EXPECT_EQ(changes({"a", "b", "c", "d", "e", "f"}, Aspect::speed), Names{});
}

}  // namespace
}  // namespace trainer

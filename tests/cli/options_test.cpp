// Checks that all which lists options follows from their declarations. No test here names the options it
// covers, so a new one is covered too.
#include <gmock/gmock.h>

#include <type_traits>

#include "cli/config_parser.hpp"
#include "config/every_option.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

static_assert(!std::is_default_constructible_v<Effect>,
              "a declaration must not be able to leave out its effect");

TEST(EveryOption, IsInTheHelpAndInTheRecord) {
  for (const Command command : {Command::train, Command::bench, Command::eval, Command::predict,
                                Command::allreduce, Command::doctor}) {
    const Config defaults(command);
    const std::string help = ConfigParser(command, "", "").help().text;
    for_each_change(command, [&](const Config& changed, const AnyOption& option) {
      EXPECT_THAT(help, HasSubstr(" " + option.flag() + " "));
      EXPECT_NE(settings_of(changed).at(option.key()), settings_of(defaults).at(option.key()));
    });
  }
}

}  // namespace
}  // namespace trainer

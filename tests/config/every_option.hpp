#pragma once

#include <gtest/gtest.h>

#include "config/config.hpp"
#include "support/error.hpp"

namespace trainer {

/// Gives the option any valid value other than its default.
inline void change(AnyOption& option) {
  const std::string& choices = option.declaration().placeholder;
  for (const std::string& text : {std::string("true"), std::string("64"), std::string("0.5"),
                                  std::string("0,1"), choices.substr(choices.rfind('|') + 1)}) {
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
inline void for_each_change(Command command,
                            const std::function<void(const Config&, const AnyOption&)>& check) {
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

}  // namespace trainer

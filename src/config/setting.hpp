// An option's value as a run record holds it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "support/enum_names.hpp"

namespace trainer {

using Setting = std::variant<bool, long, double, std::string>;
/// By AnyOption::key().
using Settings = std::map<std::string, Setting>;

/// Returns the value as a user would type it.
std::string to_text(const Setting& setting);

template <typename Value>
  requires std::is_constructible_v<Setting, Value> || std::is_enum_v<Value>
Setting to_setting(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return std::string(name_of(value));
  } else {
    return value;
  }
}

/// A list is one text, joined by commas.
Setting to_setting(const std::vector<int>& values);
Setting to_setting(std::span<const float> values);
Setting to_setting(const std::vector<std::string>& values);

template <typename Value>
Setting to_setting(const std::optional<Value>& value) {
  if (!value && !std::is_constructible_v<Setting, Value>) return std::string();
  return to_setting(value.value_or(Value{}));
}

template <typename Value>
bool is_set(const Value& /*value*/) {
  return true;
}
template <typename Value>
bool is_set(const std::optional<Value>& value) {
  return value.has_value();
}

}  // namespace trainer

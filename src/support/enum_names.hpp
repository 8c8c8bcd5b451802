// Converts between an enum's values and their names in flags and files. An enum opts in with a function
// names_of() in its own namespace, which returns one name for each enumerator, in order.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace trainer {

template <typename Enum, typename = decltype(names_of(Enum{}))>
constexpr const char* name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <typename Enum>
constexpr std::optional<Enum> parse_enum(std::string_view name) {
  constexpr auto names = names_of(Enum{});
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace trainer

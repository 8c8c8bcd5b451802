// Lets a struct name its members once, for support/json.hpp to write and read them.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

/// Stands after the last member, and lists all of them. The list does not compile if one is missing.
#define TRAINER_FIELDS(...)                                     \
  static constexpr std::string_view field_names = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }         \
  void require_all_fields() const { [[maybe_unused]] const auto& [__VA_ARGS__] = *this; }

namespace trainer {

/// A text, list or map whose field is not written while it is empty, as an empty optional's is not.
template <typename Container>
struct Omissible : Container {
  using Container::Container;
  Omissible(Container whole) : Container(std::move(whole)) {}
};

/// Calls `visit(name, member)` for each field.
template <typename Struct, typename Visitor>
void for_each_field(Struct& object, const Visitor& visit) {
  static constexpr auto names = [] {
    std::array<std::string_view, std::tuple_size_v<decltype(std::declval<Struct&>().fields())>> split;
    std::string_view rest = Struct::field_names;
    for (std::string_view& name : split) {
      name = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(name.size() + 2, rest.size()));
    }
    return split;
  }();
  auto name = names.begin();
  std::apply([&](auto&... members) { (visit(*name++, members), ...); }, object.fields());
}

}  // namespace trainer

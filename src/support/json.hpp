// Writes and reads JSON from and into structs that have TRAINER_FIELDS, and vectors, maps and optionals of
// them.
//
// Reading takes one pass and builds no tree, so a file of thousands of nodes costs little. It passes over
// nulls and unknown fields, and a member whose field is absent keeps its value.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/enum_names.hpp"
#include "support/error.hpp"
#include "support/fields.hpp"

namespace trainer {
namespace json {

inline constexpr std::size_t max_fields = 4096;
inline constexpr std::size_t max_list_bytes = 64 << 20;

template <typename Value>
concept Optional = std::is_same_v<Value, std::optional<typename Value::value_type>>;
template <typename Value>
concept Struct = requires { Value::field_names; };
template <typename Value>
concept Text = std::is_base_of_v<std::string, Value>;
template <typename Value>
concept Map = requires { typename Value::mapped_type; };
template <typename Value>
concept List = std::is_base_of_v<std::vector<typename Value::value_type>, Value>;
template <typename Value>
concept NamedEnum = requires { names_of(Value{}); };
using Scalar = std::variant<bool, long, double, std::string>;

template <typename Value>
bool is_omitted(const Value& value) {
  if constexpr (Optional<Value>) return !value;
  return false;
}
template <typename Container>
bool is_omitted(const Omissible<Container>& value) {
  return value.empty();
}

template <typename Value>
nlohmann::json tree_of(const Value& value) {
  if constexpr (Optional<Value>) {
    return value ? tree_of(*value) : nullptr;
  } else if constexpr (Struct<Value>) {
    nlohmann::json tree = nlohmann::json::object();
    for_each_field(value, [&](std::string_view name, const auto& member) {
      if (!is_omitted(member)) tree[std::string(name)] = tree_of(member);
    });
    return tree;
  } else if constexpr (Map<Value>) {
    nlohmann::json tree = nlohmann::json::object();
    for (const auto& [name, entry] : value) tree[name] = tree_of(entry);
    return tree;
  } else if constexpr (List<Value>) {
    nlohmann::json tree = nlohmann::json::array();
    for (const auto& element : value) tree.push_back(tree_of(element));
    return tree;
  } else if constexpr (std::is_same_v<Value, Scalar>) {
    return std::visit([](const auto& held) { return nlohmann::json(held); }, value);
  } else if constexpr (NamedEnum<Value>) {
    return name_of(value);
  } else if constexpr (Text<Value>) {
    return static_cast<const std::string&>(value);
  } else {
    return value;
  }
}

/// What the parser has come to.
struct Token {
  enum class Kind { scalar, object, key, array, element };
  // These throw InputError, whose message is a predicate such as "is no list".
  void require(Kind expected) const;
  bool boolean() const;
  /// Any scalar counts, since a job's id may be a number or a string.
  std::string text() const;
  /// The limits are far beyond any machine, yet keep products and quotients of a few numbers finite.
  double number() const;
  std::uint64_t count(std::uint64_t most) const;

  Kind kind = Kind::scalar;
  Scalar value;  ///< A key is a string, and a number past a long's range has wrapped round.
};

/// Where a value goes. Given a key or an element, it returns the place for that. An empty one takes anything.
struct Slot {
  void* target = nullptr;
  Slot (*take)(void* target, const Token& token) = nullptr;
};

template <typename Value>
Slot slot_of(Value& value);

template <typename Value>
Slot take(Value& value, const Token& token) {
  using enum Token::Kind;
  Slot inner;
  if constexpr (Optional<Value>) {
    return take(value ? *value : value.emplace(), token);
  } else if constexpr (Struct<Value> || Map<Value>) {
    if (token.kind != key) {
      token.require(object);
      return inner;
    }
    const auto& wanted = std::get<std::string>(token.value);
    if constexpr (Map<Value>) {
      if (value.size() == max_fields) throw InputError("has too many fields");
      inner = slot_of(value[wanted]);
    } else {
      for_each_field(value, [&](std::string_view name, auto& member) {
        if (name == wanted) inner = slot_of(member);
      });
    }
  } else if constexpr (List<Value>) {
    if (token.kind != element) {
      token.require(array);
      return inner;
    }
    if (value.size() * sizeof(value[0]) > max_list_bytes) throw InputError("is too long");
    inner = slot_of(value.emplace_back());
  } else if constexpr (std::is_same_v<Value, Scalar>) {
    if (token.kind == scalar) value = token.value;
  } else if constexpr (NamedEnum<Value>) {
    const std::optional<Value> named = parse_enum<Value>(token.text());
    if (!named) throw InputError("cannot be '" + token.text() + "'");
    value = *named;
  } else if constexpr (Text<Value>) {
    value = token.text();
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = token.boolean();
  } else if constexpr (std::is_floating_point_v<Value>) {
    value = token.number();
  } else {
    // An int counts things such as ranks, a long such as bytes, and an unsigned number is a checksum.
    value =
        static_cast<Value>(token.count(std::is_unsigned_v<Value> ? UINT64_MAX : 1UL << 6 * sizeof(Value)));
  }
  return inner;
}

template <typename Value>
Slot slot_of(Value& value) {
  return {&value, [](void* target, const Token& token) { return take(*static_cast<Value*>(target), token); }};
}

enum class Texts { exact, printable };

/// Throws InputError on bad syntax, and as soon as the input passes a limit. Returns the first field whose
/// value does not fit and why, if there is one. That waits until the end, so that a file of another kind
/// shows as such.
std::string read(std::string_view text, Slot root, Texts texts);

}  // namespace json

/// An `indent` of -1 gives one line. Bytes that are not UTF-8, as a path may have, are replaced.
template <typename Value>
std::string to_json_text(const Value& value, int indent = -1) {
  return json::tree_of(value).dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Throws InputError.
template <typename Value>
Value from_json_text(std::string_view text) {
  Value value{};
  if (const std::string misfit = json::read(text, json::slot_of(value), json::Texts::exact); !misfit.empty())
    throw InputError(misfit);
  return value;
}

}  // namespace trainer

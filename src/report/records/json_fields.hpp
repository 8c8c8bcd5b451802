#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace trainer::report {

/// Holds the scalars of one JSON object by dotted path, such as "layout.nodes". A null counts as absent.
/// Getters throw InputError on a value of the wrong type or out of range.
struct JsonFields {
  using Scalar = std::variant<bool, double, std::string>;

  const Scalar* find(std::string_view path) const;
  std::optional<double> number(std::string_view path, double low, double high) const;
  std::optional<long> integer(std::string_view path, long low, long high) const;
  /// Returns printable text, which is empty for an absent field. It accepts a value of any type, because a
  /// job's id may be a number or a string.
  std::string text(std::string_view path) const;
  /// Returns the numbers of a list within an element of an array.
  std::vector<double> numbers(std::string_view path, double low, double high) const;
  bool boolean(std::string_view path) const;

  std::vector<std::pair<std::string, Scalar>> entries;
};

/// Receives one element of the array at `list`. An element that is a scalar has the path "".
using ElementHandler = std::function<void(std::string_view list, const JsonFields& element)>;

/// Reads a JSON object in one pass and builds no tree: array elements go to `handler` and are forgotten.
/// Throws InputError on bad syntax, and as soon as depth or field count passes anything a record could need.
JsonFields read_json_fields(std::string_view json, const ElementHandler& handler);

}  // namespace trainer::report

// The kinds of value that options take. Each function returns the Syntax for an Option's declaration.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/option.hpp"

namespace trainer {

struct BatchSize {
  std::optional<int> images;  ///< It is not set for `auto`, which stands for the most that fit.
  bool operator==(const BatchSize&) const = default;
};

inline Setting to_setting(const BatchSize& size) {
  return size.images ? Setting(*size.images) : Setting("auto");
}

}  // namespace trainer

namespace trainer::syntax {

/// Both ends are allowed.
struct Limits {
  double least = 0;
  double most = 0;
};

/// For int, long and double. Returns nothing unless all of `text` is a number within the limits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, Limits limits);

/// Reads "0.6" or "60%". Returns nothing unless that is from 0 to 1.
std::optional<double> parse_fraction(std::string_view text);

/// Throws InputError: "FLAG cannot be 'TEXT'; " and then the advice.
[[noreturn]] void refuse(const std::string& flag, const std::string& text, const std::string& advice);

/// Off unless it is given. It also takes =true, =false, yes, no, on, off, 1 and 0.
Syntax<bool> toggle();

/// For int, long and double.
template <typename Number>
Syntax<Number> number(Number initial, Limits limits);

/// Any text. Empty text stands for none.
Syntax<std::string> text(const char* placeholder, const char* initial = "");

/// The same for a path, in which "~/" is the home folder.
Syntax<std::string> path(const char* placeholder, PathUse use, const char* initial = "");

/// One of `names`, for a list that is not an enum.
Syntax<std::string> one_of(const char* initial, const std::vector<std::string>& names);

/// The same syntax for an option that has no value until it is given.
template <typename Value>
Syntax<std::optional<Value>> optional(const Syntax<Value>& inner) {
  return {std::nullopt, inner.placeholder, inner.parse};
}

template <typename Number>
Syntax<std::optional<Number>> optional_number(Limits limits) {
  return optional(number(Number{}, limits));
}

/// One of an enum's names.
template <typename Enum>
Syntax<Enum> choice(Enum initial) {
  constexpr auto names = names_of(Enum{});
  const Syntax<std::string> name = one_of("", {names.begin(), names.end()});
  return {initial, name.placeholder, [name](const std::string& flag, const std::string& text) {
            return parse_enum<Enum>(name.parse(flag, text)).value();
          }};
}

/// One of known_models().
Syntax<std::string> model_name(const char* initial);
Syntax<BatchSize> batch_size(int initial);
/// Rising epochs, such as 30,60,80 or [30, 60, 80].
Syntax<std::vector<int>> epoch_list(std::vector<int> initial);
/// Three numbers for red, green and blue, written as such a list, or one number for all.
Syntax<std::array<float, 3>> per_channel(std::array<float, 3> initial, Limits limits);
/// Two numbers, of which the second is the higher.
Syntax<std::optional<std::array<float, 2>>> rising_pair();
/// A fraction such as 0.6, or a percentage such as 60%. 0 stands for none.
Syntax<std::optional<double>> accuracy();
/// A fraction under 1, written in the same ways.
Syntax<double> share(double initial);
/// Seconds, written as for sbatch --time or like 90s. Empty text and 0 stand for none.
Syntax<std::optional<double>> time_limit();

}  // namespace trainer::syntax

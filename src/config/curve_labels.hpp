// The words with which a scaling report names a run whose option is not at its default.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

#include "config/option.hpp"

namespace trainer::label {

/// Lets a string literal be a template's argument.
template <std::size_t size>
struct Literal {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): this is the type of a literal.
  constexpr Literal(const char (&literal)[size]) { std::copy_n(literal, size, text.begin()); }
  std::array<char, size> text{};
};

/// The report has a column of its own for the option, as it has for the model and the image size.
inline constexpr CurveLabel own_column{};

/// The same words for every value, as suits a toggle.
template <Literal words>
inline constexpr CurveLabel fixed{
    [](const std::string& /*value*/) { return std::string(words.text.data()); }};

/// The value takes the place of {} in the words.
template <Literal words>
inline constexpr CurveLabel with_value{[](const std::string& value) {
  std::string text = words.text.data();
  return text.replace(text.find("{}"), 2, value);
}};

inline constexpr CurveLabel optimizer{[](const std::string& value) -> std::string {
  return value == "lars" ? "LARS" : value == "adamw" ? "AdamW" : value == "muon" ? "Muon" : value;
}};

inline constexpr CurveLabel augmentation = CurveLabel{[](const std::string& value) {
                                             return (value == "none" ? "no" : value) + " augmentation";
                                           }}.only_on_real_data();

/// The report separates the thousands of every count, so this label does too.
inline constexpr CurveLabel averaging{[](const std::string& value) {
  std::string steps = value;
  for (std::size_t end = steps.size(); end > 3; end -= 3) steps.insert(end - 3, ",");
  return "models averaged every " + steps + (steps == "1" ? " step" : " steps");
}};

}  // namespace trainer::label

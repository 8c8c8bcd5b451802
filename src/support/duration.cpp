#include "support/clock.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace trainer {

std::optional<double> parse_time(std::string_view text) {
  std::vector<double> numbers;
  std::string separators;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    double number = 0;
    const auto [next, error] = std::from_chars(at, end, number, std::chars_format::fixed);
    if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
    numbers.push_back(number);
    at = next;
    if (at != end) separators += *at++;
  }

  constexpr double minute = 60, hour = 60 * minute, day = 24 * hour;
  const std::array<std::pair<std::string_view, std::vector<double>>, 9> forms{
      {{"", {minute}},
       {":", {minute, 1}},
       {"::", {hour, minute, 1}},
       {"-", {day, hour}},
       {"-:", {day, hour, minute}},
       {"-::", {day, hour, minute, 1}},
       {"s", {1}},
       {"m", {minute}},
       {"h", {hour}}}};
  for (const auto& [form, units] : forms) {
    if (form == separators && units.size() == numbers.size()) {
      return std::inner_product(numbers.begin(), numbers.end(), units.begin(), 0.0);
    }
  }
  return std::nullopt;
}

}  // namespace trainer

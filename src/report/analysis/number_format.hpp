#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainer::report {

/// Gives three significant digits, or a whole number with separators: "0.0512", "51.2", "5,120".
std::string format_number(double value);

/// Gives a short form for an axis: "0.5", "512", "20,000", "1.5M".
std::string format_axis_number(double value);

/// 0.873 becomes "87%".
std::string format_percent(double fraction, int decimals = 0);

inline std::string number_or_blank(const std::optional<double>& value) {
  return value ? format_number(*value) : "";
}
inline std::string percent_or_blank(const std::optional<double>& value) {
  return value ? format_percent(*value, 1) : "";
}

/// Makes the noun plural where needed: "1 node", "2,048 nodes". An empty noun gives the number alone.
std::string format_count(double amount, std::string_view noun);

/// Gives the change that a ratio stands for: 0.97 becomes "-3.0%".
std::string format_change(double ratio);

/// Chooses a unit that suits the time: "12.0 ms", "1.50 s", "12.0 min", "26.0 h".
std::string format_seconds(double seconds);

/// Quotes the text unless a shell would read it as it is, since users copy commands from the page.
std::string as_shell_word(const std::string& text);

}  // namespace trainer::report

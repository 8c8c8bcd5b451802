#include "report/analysis/number_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "support/text.hpp"

namespace trainer::report {

std::string format_number(double value) {
  if (value <= 0) return "0";
  if (value < 99.95) {
    // The factor moves 9.996, which rounds to 10.0, into the next decade.
    const int decimals = 2 - static_cast<int>(std::floor(std::log10(value * 1.0005)));
    return fmt::format("{:.{}f}", value, std::min(decimals, 9));
  }
  std::string digits = fmt::format("{:.0f}", value);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string format_axis_number(double value) {
  if (value >= 1e6) return fmt::format("{:.4g}M", value / 1e6);
  if (value >= 1e3) return format_number(value);
  return fmt::format("{:.4g}", value);
}

std::string format_percent(double fraction, int decimals) {
  return fmt::format("{:.{}f}%", 100 * fraction, decimals);
}

std::string format_change(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

std::string format_count(double amount, std::string_view noun) {
  const std::string digits = amount < 100 ? fmt::format("{:.3g}", amount) : format_number(amount);
  return fmt::format("{}{}{}{}", digits, noun.empty() ? "" : " ", noun,
                     amount == 1 || noun.empty() ? "" : "s");
}

std::string format_seconds(double seconds) {
  if (seconds < 1) return format_number(seconds * 1e3) + " ms";
  if (seconds < 120) return format_number(seconds) + " s";
  if (seconds < 3600) return format_number(seconds / 60) + " min";
  return format_number(seconds / 3600) + " h";
}

std::string as_shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view(",.-_/=:+%@").find(letter) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, is_plain) ? text : shell_quoted(text);
}

}  // namespace trainer::report

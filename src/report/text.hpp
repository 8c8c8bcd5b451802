#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::report {

/// One line of valid UTF-8 with nothing that steers a terminal or reorders text, cut to `limit` characters.
/// All text from outside passes through here once; each output format then escapes its own syntax.
std::string printable(std::string_view text, std::size_t limit = 1000);

/// How many characters UTF-8 text has.
std::size_t length(std::string_view text);

std::string escape_xml(std::string_view text);

/// Three significant digits, or a whole number with separators: "0.0512", "51.2", "5,120".
std::string number(double value);

/// For axes: "0.5", "512", "20,000", "1.5M".
std::string short_number(double value);

/// 0.873 becomes "87%".
std::string percent(double fraction, int decimals = 0);

/// "1 node", "2,048 nodes".
std::string count(double amount, std::string_view noun);

/// "12.0 ms", "1.50 s", "12.0 min", "26.0 h".
std::string duration(double seconds);

/// Leaves out empty parts.
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The distinct parts in order of appearance, the first `limit` of them by name: "a, b and 3 more".
std::string some_of(const std::vector<std::string>& parts, std::size_t limit);

}  // namespace trainer::report

#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Returns one line of valid UTF-8 with nothing that controls a terminal or reorders text, cut to `limit`
/// characters. All text from outside passes through here once; each output format then escapes its own
/// syntax.
std::string printable(std::string_view text, std::size_t limit = 1000);

/// Returns the number of characters in UTF-8 text.
std::size_t utf8_length(std::string_view text);

/// Leaves out empty parts.
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Lists the first `limit` distinct parts in order and counts the rest, as in "a, b and 3 more".
std::string join_distinct(const std::vector<std::string>& parts, std::size_t limit);

/// Returns the rows as lines of printable() cells, with each column aligned to the left.
std::string align_columns(std::vector<std::vector<std::string>> rows);

}  // namespace trainer

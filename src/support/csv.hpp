#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Returns a cell that a spreadsheet reads as this text, and does not run.
std::string quote_csv(std::string_view text);

/// Quotes the cells, and ends the line.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace trainer

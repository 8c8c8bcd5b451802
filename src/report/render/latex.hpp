#pragma once

#include <string>
#include <string_view>

#include "report/render/document.hpp"

namespace trainer::report {

/// Every table starts with this text, which tells the report's files from a user's.
constexpr std::string_view latex_signature = "% Written by scaling-report.";

/// Returns a table environment for \input, which needs no package.
std::string to_latex(const Table& table, const std::string& caption);

}  // namespace trainer::report

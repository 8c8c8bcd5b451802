#pragma once

#include <string>
#include <string_view>

namespace trainer::report {

/// Makes `text` safe as the content of an element, or of an attribute in double quotes.
std::string escape_xml(std::string_view text);

}  // namespace trainer::report

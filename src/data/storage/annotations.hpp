#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Maps each file name to its class.
using Annotations = std::map<std::string, std::string, std::less<>>;

/// Reads a list with a name and a class on each line, however an editor or a spreadsheet saved it. The class
/// is the column that a header calls so, else the one after the name, else the one before. A name may have
/// folders before it, and may lack its extension if it is among the file names in `images`. Lines that name
/// no image are passed over, so the caller must see that every image has a class. Throws FormatError, with
/// the line's number, if an image has no class or two.
Annotations parse_annotations(std::string_view text, const std::vector<std::string_view>& images = {});

}  // namespace trainer

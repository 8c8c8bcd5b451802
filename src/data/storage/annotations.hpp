#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace trainer {

/// Returns whether the name ends in one of torchvision's image extensions, in any letter case.
bool has_image_extension(std::string_view name);

/// Maps each file name to its class.
using Annotations = std::map<std::string, std::string, std::less<>>;

/// Reads the lines `FILE CLASS ...` of val_annotations.txt, however an editor or a spreadsheet saved them.
/// Lines that name no image are passed over, so the caller must see that every image has a class.
/// Throws FormatError, with the line's number, if an image has no class or two.
Annotations parse_annotations(std::string_view text);

}  // namespace trainer

#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// This is room for five million rows.
inline constexpr std::size_t longest_list_mebibytes = 256;

/// Maps each file name to its class.
using Annotations = std::map<std::string, std::string, std::less<>>;

struct LabelColumn {
  std::string name;  ///< This is its title, or else its number from 1. It is empty unless the user chose one.
  /// The list is of a format whose class comes after the name, unless a header says otherwise.
  bool follows_name = false;
};

/// Reads a table with a row for each image, however an editor, a spreadsheet or pandas saved it. `images` has
/// the file names that it should be about. A name in the table may have folders before it, and may lack its
/// extension. The result may have other images too, though not those that the table puts in another split,
/// and the caller must see that each of its own is there. Throws FormatError if the column of classes is in
/// doubt, or an image has no class or two.
Annotations parse_annotations(std::string_view text, const std::vector<std::string_view>& images,
                              const LabelColumn& column = {});

}  // namespace trainer

// Matches the classes of a split that is scored with the outputs of the network's head.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/index.hpp"

namespace trainer {

struct HeadClasses {
  std::vector<std::string> names;  ///< They are those of the first outputs. Published weights have none.
  std::size_t outputs = 0;
  std::string source = "the training set";  ///< This is what messages call the list.
  /// A name may be followed by a description, as in LOC_synset_mapping.txt.
  bool may_have_descriptions = false;
};

/// Relabels `index` with the head's outputs. A class goes by its name, in either Unicode normal form. Classes
/// that are all numbers stand for those outputs, unless the head's names are numbers too. If the head has no
/// names, other classes keep their order. It warns of what it assumes about `split`, and throws InputError.
void match_classes(Index& index, const HeadClasses& head, const std::string& split);

/// Returns the number that a name such as "7" or "007" spells, and nothing for any other name.
std::optional<int> class_number(std::string_view name);

/// Returns the name in Unicode's composed form, or unchanged if it is not UTF-8.
std::string normalized_name(const std::string& name);

}  // namespace trainer

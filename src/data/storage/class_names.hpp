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
  /// A list that a user or another program wrote has an entry for each name, with what else its line calls
  /// the class. Such a name may be followed by synonyms or a description, as in LOC_synset_mapping.txt.
  std::vector<std::vector<std::string>> aliases;
  bool is_of_weights = false;  ///< Then --classes can say what the outputs are.
};

inline constexpr int no_output = -1;

/// Returns each class's output, or `no_output` where nothing shows which it is. docs/weights.md has the
/// rules. Folders that are numbers may have been learned in the order of text, and a table's numbers not.
std::vector<int> find_outputs(const std::vector<std::string>& classes, const HeadClasses& head,
                              bool are_folders = true);

/// Relabels `index` with the head's outputs. Throws InputError, naming `split`, if an image's class has none.
void match_classes(Index& index, const HeadClasses& head, const std::string& split);

/// Returns the number that a name such as "7" or "007" spells, and nothing for any other name.
std::optional<int> class_number(std::string_view name);

/// Returns the name in Unicode's composed form, or unchanged if it is not UTF-8.
std::string normalized_name(const std::string& name);

}  // namespace trainer

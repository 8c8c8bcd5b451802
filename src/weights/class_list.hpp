// Reads the names of a head's classes, as people, spreadsheets and Python save them.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "data/storage/class_names.hpp"

namespace trainer {

/// Takes a list of names, or an object that maps numbers to names or names to numbers. If both sides are
/// numbers, `keys_are_outputs` decides. Returns none unless there is one name for each number from 0.
std::vector<std::string> class_names_in(const nlohmann::json& list, bool keys_are_outputs = false);

/// Reads the file of --classes, which must name `count` outputs. Throws InputError.
HeadClasses read_class_list(const std::string& path, std::size_t count);

/// Returns the weights' own classes under the names of such a list. If it has all of their names, its order
/// does not matter. Throws InputError if it has only some, and in other places.
HeadClasses renamed(const HeadClasses& own, const HeadClasses& listed);

}  // namespace trainer

// Tells from their names whether archives are the shards of a set, and whether the set is whole.
#pragma once

#include <string>
#include <vector>

#include "data/storage/tree.hpp"

namespace trainer {

/// Returns whether the names of the archives in one folder count them, as 000.tar and 001.tar do, and so say
/// nothing of a class. WordNet's ids and names such as class_3 do not.
bool are_shard_names(const std::vector<std::string>& names);

/// Throws InputError if the paths' numbers have a gap or fall short of an "-of-00003", unless the options let
/// images be left out, and if a shard is there twice.
void require_all_shards(const std::vector<std::string>& paths, const ListingOptions& options);

}  // namespace trainer

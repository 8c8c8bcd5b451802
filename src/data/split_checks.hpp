// Looks for the signs that a split is not what the user meant.
#pragma once

#include <filesystem>
#include <string>

#include "data/image_sample.hpp"

namespace trainer {

/// Returns a line with the first and last classes that have images, and those with the fewest and the most.
std::string describe_classes(const Index& index);

/// Warns of a training split with empty classes or only one, with splits for classes, or with names that look
/// the same.
void require_plausible_classes(const Index& index, const std::filesystem::path& split);

}  // namespace trainer

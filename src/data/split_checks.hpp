// Looks for the signs that a split is not what the user meant.
#pragma once

#include <filesystem>
#include <string>

#include "data/image_sample.hpp"

namespace trainer {

/// Returns a line with the first and last classes that have images, and those with the fewest and the most.
std::string describe_classes(const Index& index);

/// Throws InputError if the classes look like the shares of a data set, or two of them like one.
void require_distinct_classes(const Index& index, const std::filesystem::path& split);

/// The same for a split to train on, which also needs two classes with images.
void require_plausible_classes(const Index& index, const std::filesystem::path& split);

}  // namespace trainer

// Chooses the validation images that --val-fraction holds out. All functions throw InputError.
#pragma once

#include <string>
#include <vector>

#include "data/dataset.hpp"
#include "data/seen_images.hpp"

namespace trainer {

/// The weights that a run begins with, if any.
struct EarlierStage {
  std::string file;
  std::vector<std::string> classes;
  SeenImages seen;
};

/// Holds out what the earlier stage did, if that was on this data set. Of any other class it takes
/// `fraction`, to the nearest image, but at least one and never all. That choice follows from `contents`,
/// which has each image's checksum, and all copies of an image stay on one side.
Holdout choose_holdout(const Dataset& whole, const Checksums& contents, double fraction,
                       const EarlierStage& earlier);

/// Returns the earlier stage's own, of which no image may be missing.
Holdout find_holdout(const Dataset& whole, const Checksums& contents, const EarlierStage& earlier);

/// Returns the places of all other images.
std::vector<std::uint32_t> places_besides(const std::vector<std::uint32_t>& places, std::size_t images);

}  // namespace trainer

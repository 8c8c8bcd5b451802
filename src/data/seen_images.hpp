// What weights know of the images behind them, so that no later stage validates on what they were trained on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trainer {

/// Checksums of the bytes of images. They do not depend on names, labels or packing.
using Checksums = std::vector<std::uint64_t>;

/// Names the validation images that were held out of the training set.
struct Holdout {
  double fraction = 0;
  std::uint64_t fingerprint = 0;  ///< It is that of their names and labels.
  Checksums contents;
  /// Their places in the whole set find them again where only the bytes have changed, as in a shrunk pack.
  std::vector<std::uint32_t> places;
  /// Release 1.0.0 saved this in place of the two lists, and chose by it and the images' names.
  std::optional<long> seed;
};

struct SeenImages {
  std::optional<Holdout> holdout;
  Checksums trained;  ///< A sorted sample of the training images of this stage and all before.
};

}  // namespace trainer

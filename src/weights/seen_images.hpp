// What weights know of the images that they were trained and validated on.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace trainer {

using Metadata = std::map<std::string, std::string>;

/// Names the validation images that were held out of the training set.
struct Holdout {
  double fraction = 0;
  long seed = 0;
  std::uint64_t fingerprint = 0;
};

struct SeenImages {
  std::optional<Holdout> holdout;
};

}  // namespace trainer

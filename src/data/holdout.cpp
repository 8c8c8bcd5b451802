#include "data/holdout.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "support/checksum.hpp"

namespace trainer {

DividedSplit hold_out(const Dataset& whole, double fraction, std::uint64_t seed) {
  std::vector<std::uint32_t> kept, held_out;
  for (std::vector<std::uint32_t>& images : whole.index().images_by_class()) {
    const long size = std::ssize(images);
    const long count = size < 2 ? 0 : std::clamp(std::lround(fraction * size), 1L, size - 1);
    const auto rank = [&](std::uint32_t image) {
      return std::pair(checksum(whole.name(image), seed), image);
    };
    std::ranges::nth_element(images, images.begin() + count, {}, rank);
    held_out.insert(held_out.end(), images.begin(), images.begin() + count);
    kept.insert(kept.end(), images.begin() + count, images.end());
  }
  std::ranges::sort(kept);
  std::ranges::sort(held_out);
  return {whole.subset(kept), whole.subset(held_out)};
}

}  // namespace trainer

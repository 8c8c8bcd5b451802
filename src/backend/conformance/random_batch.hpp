#pragma once

#include <cstdint>
#include <vector>

#include "model/batch.hpp"
#include "model/network.hpp"

namespace trainer::conformance {

/// Holds noisy images of many sizes. Successive images, across seeds too, cycle through six geometries:
/// enlarged, shrunk, enlarged along one axis and shrunk along the other, cropped, copied, and as large as a
/// Batch allows.
class RandomBatch {
 public:
  RandomBatch(const Network& network, int size, std::uint64_t seed);

  Batch view() const { return {pixels_.data(), samples_.data(), static_cast<int>(samples_.size())}; }

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<Sample> samples_;
};

}  // namespace trainer::conformance

#pragma once

#include <cstdint>
#include <vector>

#include "model/batch.hpp"
#include "model/network.hpp"

namespace trainer::conformance {

/// Noisy images of many sizes. From one image to the next, and from one seed to the next, they take turns to
/// be enlarged, shrunk, both, cut from a larger picture, copied, and as large as a Batch allows.
class RandomBatch {
 public:
  RandomBatch(const Network& network, int size, std::uint64_t seed);

  Batch view() const { return {pixels_.data(), samples_.data(), static_cast<int>(samples_.size())}; }

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<Sample> samples_;
};

}  // namespace trainer::conformance

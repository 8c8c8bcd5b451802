#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "support/random.hpp"

namespace trainer {

/// These keys keep the loader's random streams independent of each other.
enum RandomStream : std::uint64_t {
  order_stream = 0xda7a0,
  sample_stream,
  noise_stream,
  pixel_stream,
  erase_stream,
  mix_stream,
  balance_stream
};

/// Returns the image at `position` in an epoch's shuffle of `size` images. No table is built, so a rank pays
/// only for its own positions. A Feistel network permutes the next power of four, and is reapplied until the
/// result is below `size` (cycle walking).
inline std::uint64_t shuffled_image(std::uint64_t position, std::uint64_t size, std::uint64_t seed,
                                    int epoch) {
  constexpr int rounds = 8;
  // Narrower halves would bias the permutations of very small data sets.
  const int half = std::max(4, static_cast<int>(std::bit_width(size - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  const std::uint64_t key = Random{order_stream, seed, static_cast<std::uint64_t>(epoch)}.bits();
  do {
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const std::uint64_t low = position & mask;
      position = low << half | ((position >> half ^ Random{key + round, low}.bits()) & mask);
    }
  } while (position >= size);
  return position;
}

}  // namespace trainer

#include "tools/io/read_tally.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "comm/collective.hpp"

namespace trainer {

void ReadTally::add(std::size_t bytes, double seconds) {
  const double bucket = buckets_per_doubling * std::log2(std::max(seconds / shortest_seconds, 1.0));
  const std::scoped_lock lock(mutex_);
  ++counts_[std::min<std::size_t>(bucket, bucket_count - 1)];
  bytes_ += bytes;
  longest_seconds_ = std::max(longest_seconds_, seconds);
}

IoPass ReadTally::summarize(Communicator& ranks, std::size_t images, double seconds) {
  // Files that were read ahead and never used do not count towards the rate.
  const double bytes_per_file = bytes_ / std::max(reads(), 1.0);
  std::array totals{static_cast<double>(images), images / seconds, bytes_per_file * images / seconds};
  sum(ranks, totals);
  sum(ranks, counts_);
  std::array negated_longest{-longest_seconds_};
  ranks.minimum(negated_longest);
  longest_seconds_ = -negated_longest[0];

  const auto [all_images, images_per_second, bytes_per_second] = totals;
  return {static_cast<long>(all_images),
          images_per_second,
          bytes_per_second / 1e6,
          {quantile_seconds(0.5), quantile_seconds(0.99), longest_seconds_}};
}

double ReadTally::reads() const { return std::accumulate(counts_.begin(), counts_.end(), 0.0); }

double ReadTally::quantile_seconds(double share) const {
  const double position = share * reads();
  std::size_t bucket = 0;
  for (double seen = counts_[0]; seen < position && bucket + 1 < bucket_count;) seen += counts_[++bucket];
  return std::min(shortest_seconds * std::exp2((bucket + 0.5) / buckets_per_doubling), longest_seconds_);
}

}  // namespace trainer

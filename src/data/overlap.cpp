#include "data/overlap.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "data/file_survey.hpp"
#include "data/storage/file_names.hpp"
#include "support/checksum.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

constexpr std::size_t most_trained = 1024;

/// Returns advice that names a folder beside the training split, if one looks like validation's.
std::string advise_on_validation(const Dataset& training, const Dataset& validation) {
  std::set<std::pair<bool, std::filesystem::path>> candidates;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(training.path().parent_path(), ignored)) {
    const std::string split = split_in(entry.path().filename().string());
    if ((split == "val" || split == "test") && entry.path() != validation.path() &&
        entry.path() != training.path())
      candidates.emplace(split != "val", entry.path());
  }
  return candidates.empty() ? "give --val-dir images that were held out, or --val-fraction in its place"
                            : fmt::format("did you mean --val-dir {}?", candidates.begin()->second.string());
}

/// Two samples of large splits rarely meet, so some images are also compared with their namesakes.
void add_namesakes(const Dataset& training, const SampledSplit& validation, std::set<std::size_t>& shared,
                   std::size_t most) {
  std::unordered_map<std::string_view, std::size_t> wanted;
  for (const auto& [image, sum] : validation.sample.checksums)
    wanted.emplace(file_name(validation.images.name(image)), image);
  for (std::size_t image = 0; image < training.size() && most > 0; ++image) {
    const auto namesake = wanted.find(file_name(training.name(image)));
    if (namesake == wanted.end() || validation.images.label(namesake->second) != training.label(image))
      continue;
    --most;
    if (training.image_checksum(image) == validation.sample.checksums.at(namesake->second))
      shared.insert(namesake->second);
  }
}

Checksums known_checksums(const SampledSplit& split) {
  if (split.images.has_checksums()) return read_checksums(split.images, 0, split.images.size(), {});
  const auto sums = split.sample.checksums | std::views::values;
  return {sums.begin(), sums.end()};
}

std::set<std::size_t> images_among(const Checksums& trained, const SampledSplit& validation) {
  // A pack has millions of checksums, and the sample a thousand.
  std::unordered_set<std::uint64_t> not_trained;
  for (const auto& [image, sum] : validation.sample.checksums) not_trained.insert(sum);
  const std::uint64_t of_bad_image = checksum("");
  for (const std::uint64_t sum : trained) {
    if (sum != of_bad_image) not_trained.erase(sum);
  }
  std::set<std::size_t> shared;
  for (const auto& [image, sum] : validation.sample.checksums) {
    if (!not_trained.contains(sum)) shared.insert(image);
  }
  return shared;
}

}  // namespace

void require_no_overlap(const SampledSplit& training, const SampledSplit& validation,
                        const EarlierStage& earlier) {
  const std::size_t compared = validation.sample.checksums.size();
  const auto require_few = [&](const std::set<std::size_t>& shared, double tolerated, const std::string& what,
                               const auto& advise) {
    if (shared.size() <= tolerated) return;
    throw InputError(
        fmt::format("validation images are {} (at least {} of the {} that were compared, such as {}), so "
                    "their accuracy would be too high; {}",
                    what, shared.size(), compared, validation.images.describe(*shared.begin()), advise()));
  };
  // Published data sets have a few duplicates too.
  const double tolerated = compared / 20.0;
  const Checksums known = known_checksums(training);
  std::set<std::size_t> shared = images_among(known, validation);
  const std::string what = "training images too";
  const auto advise = [&] { return advise_on_validation(training.images, validation.images); };
  if (known.size() < training.images.size()) {
    // A sample finds only its share of the duplicates, and may meet a few more by chance.
    const double expected = tolerated * known.size() / training.images.size();
    require_few(shared, expected + 2 * std::sqrt(expected) + 2, what, advise);
    add_namesakes(training.images, validation, shared, compared / 10 + 2);
  }
  require_few(shared, tolerated, what, advise);
  std::set<std::size_t> seen_earlier = images_among(earlier.seen.trained, validation);
  std::erase_if(seen_earlier, [&](std::size_t image) { return shared.contains(image); });
  require_few(seen_earlier, earlier.seen.trained.size() < most_trained ? tolerated : std::min(tolerated, 3.0),
              fmt::format("among those that {} was trained on", earlier.file),
              [] { return "give --val-dir images that it has not seen"; });
}

Checksums sample_of_trained(const ImageSample& training, const Checksums& earlier) {
  std::set<std::uint64_t> all(earlier.begin(), earlier.end());
  for (const auto& [image, sum] : training.checksums) all.insert(sum);
  return {all.begin(), std::next(all.begin(), std::min(most_trained, all.size()))};
}

}  // namespace trainer

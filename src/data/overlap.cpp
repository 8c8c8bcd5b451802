#include "data/overlap.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Returns advice that names a folder beside the training split, if one looks like validation's.
std::string advise_on_validation(const Dataset& training, const Dataset& validation) {
  if (training.path() == validation.path() && training.fingerprint() != validation.fingerprint())
    return "remove the copies, which --val-fraction has put on both sides";
  std::set<std::pair<bool, std::filesystem::path>> candidates;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(training.path().parent_path(), ignored)) {
    const std::string split = split_in(entry.path().filename().string());
    if ((split == "val" || split == "test") && entry.path() != validation.path() &&
        entry.path() != training.path())
      candidates.emplace(split != "val", entry.path());
  }
  return candidates.empty() ? "give --val-dir images that were held out"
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
    if (image_checksum(training, image) == validation.sample.checksums.at(namesake->second))
      shared.insert(namesake->second);
  }
}

}  // namespace

void warn_of_overlap(const SampledSplit& training, const SampledSplit& validation) {
  std::set<std::uint64_t> known;
  for (const auto& [image, sum] : training.sample.checksums) known.insert(sum);
  known.erase(checksum(""));
  std::set<std::size_t> shared;
  for (const auto& [image, sum] : validation.sample.checksums) {
    if (known.contains(sum)) shared.insert(image);
  }
  // Published data sets have a few duplicates too.
  const std::size_t tolerated = validation.sample.checksums.size() / 20;
  if (training.sample.checksums.size() < training.images.size())
    add_namesakes(training.images, validation, shared, 2 * tolerated + 2);
  if (shared.size() <= tolerated) return;
  print_warning(fmt::format(
      "validation images are training images too (at least {} of the {} that were compared, such as {}), so "
      "their "
      "accuracy will be too high; {}",
      shared.size(), validation.sample.checksums.size(), validation.images.describe(*shared.begin()),
      advise_on_validation(training.images, validation.images)));
}

}  // namespace trainer

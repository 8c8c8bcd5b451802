#include "data/split_checks.hpp"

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

using Subfolders = std::set<std::string_view>;

/// Returns the folders right below each class's own that have images.
std::vector<Subfolders> subfolders_of_classes(const Index& index) {
  std::vector<Subfolders> subfolders(index.classes().size());
  for (std::size_t image = 0; image < index.size(); ++image) {
    const std::string_view name = index.name(image);
    const std::size_t begin = name.find('/') + 1, end = name.find('/', begin);
    if (end != std::string_view::npos) subfolders[index.label(image)].insert(name.substr(begin, end - begin));
  }
  return subfolders;
}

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

std::string describe_classes(const Index& index) {
  std::vector<std::string> names;
  std::vector<std::size_t> counts;
  const std::vector<std::size_t> all_counts = index.images_per_class();
  for (std::size_t label = 0; label < all_counts.size(); ++label) {
    if (all_counts[label] == 0) continue;
    names.push_back(index.classes()[label]);
    counts.push_back(all_counts[label]);
  }
  const auto [fewest, most] = std::ranges::minmax_element(counts);
  const std::string sizes =
      *fewest == *most ? fmt::format("{} image(s) each", *most)
                       : fmt::format("{} image(s) in {} to {} in {}", *fewest, names[fewest - counts.begin()],
                                     *most, names[most - counts.begin()]);
  constexpr std::size_t most_shown = 10;
  if (names.size() > most_shown) {
    names.erase(names.begin() + 4, names.end() - 2);
    names[3] = "...";
  }
  return fmt::format("Found {} {}, with {}: {}", counts.size(), counts.size() == 1 ? "class" : "classes",
                     sizes, fmt::join(names, ", "));
}

void warn_of_odd_classes(const Index& index, const std::filesystem::path& split) {
  const std::vector<std::string>& classes = index.classes();
  const std::vector<std::size_t> counts = index.images_per_class();
  if (const auto empty = std::ranges::find(counts, 0); empty != counts.end()) {
    print_warning(
        fmt::format("{} of the classes of {}, such as {}, have no images; check that it is complete",
                    std::ranges::count(counts, 0), split.string(), classes[empty - counts.begin()]));
  }
  const std::vector<Subfolders> subfolders = subfolders_of_classes(index);
  if (classes.size() == 1) {
    const bool is_too_high =
        subfolders[0].size() > 1 || (subfolders[0].size() == 1 && !subfolders[0].contains(flat_folder));
    print_warning(fmt::format("{} has only one class, {}, so every prediction will be right; {}",
                              split.string(), classes[0],
                              is_too_high ? fmt::format("did you mean {}?", (split / classes[0]).string())
                                          : "name the folder that has one folder of images a class"));
    return;
  }
  // A few classes that each hold the same folders, and more than there are classes, are likely splits.
  const bool share_subfolders = subfolders[0].size() > 1 && subfolders[0].size() + 1 >= classes.size() &&
                                std::ranges::count(subfolders, subfolders[0]) == std::ssize(classes);
  if (share_subfolders || are_mostly_splits(classes)) {
    const auto training = std::ranges::find(classes, "train", split_in);
    print_warning(fmt::format(
        "the classes of {}, such as {} and {}, look like the splits of a data set; did you mean {}?",
        split.string(), classes[0], classes[1],
        (split / (training == classes.end() ? classes[0] : *training)).string()));
  }
  std::set<std::string> seen;
  for (const std::string& name : classes) {
    if (seen.insert(normalized_name(name)).second) continue;
    print_warning(
        fmt::format("{} has two classes that are both written {}, in different Unicode forms; merge their "
                    "folders if they are one",
                    split.string(), name));
  }
}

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

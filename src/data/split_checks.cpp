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

void require_plausible_classes(const Index& index, const std::filesystem::path& split) {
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

}  // namespace trainer

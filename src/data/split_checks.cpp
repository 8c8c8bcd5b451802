#include "data/split_checks.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

using Subfolders = std::set<std::string_view>;

/// Returns the folders right below each class's own that have images.
std::vector<Subfolders> subfolders_of_classes(const Index& index) {
  std::vector<Subfolders> subfolders(index.classes().size());
  for (std::size_t image = 0; image < index.size(); ++image) {
    const std::string_view name = index.name(image);
    const std::size_t begin = name.find('/') + 1, end = name.find('/', begin);
    // A list of labels may give classes that have nothing to do with the folders.
    if (end != std::string_view::npos && name.substr(0, begin - 1) == index.classes()[index.label(image)])
      subfolders[index.label(image)].insert(name.substr(begin, end - begin));
  }
  return subfolders;
}

/// Matches the names by which people divide images otherwise than by class, such as fold1, cam2 or 2023-05.
bool names_a_source(std::string_view name) {
  constexpr std::array sources{"cam", "camera", "session", "day", "run", "site", "set", "cv"};
  const std::vector<std::string> words = words_of(name);
  const bool is_date =
      words.empty() && name.size() >= 4 && (name.starts_with("19") || name.starts_with("20"));
  return is_date || names_a_share(name) || !split_in(name).empty() ||
         (!words.empty() && std::ranges::count(sources, words[0]) > 0);
}

bool look_like_shares(const std::vector<std::string>& classes, const std::vector<Subfolders>& subfolders) {
  std::set<std::string> splits;
  for (const std::string& name : classes) splits.insert(split_in(name));
  splits.erase("");
  if (splits.size() > 1 && are_mostly_splits(classes)) return true;

  // A rare class may be absent from a share, so a folder need only be in most.
  std::map<std::string_view, std::size_t> holders;
  for (const Subfolders& names : subfolders) {
    for (const std::string_view name : names) ++holders[name];
  }
  std::vector<std::string_view> common;
  for (const auto& [name, count] : holders) {
    if (2 * count > classes.size()) common.push_back(name);
  }
  if (common.size() < 2) return false;
  const bool are_sources = std::ranges::all_of(classes, names_a_source);
  return are_sources || (common.size() + 1 >= classes.size() && !std::ranges::all_of(common, names_a_source));
}

/// Returns what is left of a name without Unicode's forms, leading zeros and the blanks around it. With
/// `ignores_case`, capitals, the kind of gap between words and a full stop are gone too, except from the
/// shortest names, such as the letters A and a.
std::string spelling_of(const std::string& name, bool ignores_case) {
  std::string plain = normalized_name(std::string(trim(name)));
  if (const std::optional<int> number = class_number(plain); number && ignores_case)
    return std::to_string(*number);
  if (!ignores_case || utf8_length(plain) < 3) return plain;
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(plain.c_str())), std::free);
  if (folded) plain = reinterpret_cast<const char*>(folded.get());
  if (plain.ends_with('.')) plain.pop_back();
  return join(split(replace_all(plain, {{"_", " "}, {"\t", " "}, {"\n", " "}}), ' '), " ");
}

void check_classes(const std::vector<std::string>& classes, const std::vector<Subfolders>& subfolders,
                   const std::filesystem::path& split) {
  if (classes.size() > 1 && look_like_shares(classes, subfolders)) {
    const auto training = std::ranges::find(classes, "train", split_in);
    throw InputError(
        fmt::format("the classes of {}, such as {} and {}, look like the splits of a data set; name one, "
                    "such as {}, or if "
                    "they are classes, move their images up into them or list them for trainer pack --labels",
                    split.string(), classes[0], classes[1],
                    (split / (training == classes.end() ? classes[0] : *training)).string()));
  }
  // A list as long as ImageNet's has both the dog Cardigan and the cardigan.
  const bool ignores_case = classes.size() < 1000;
  std::map<std::string, std::string_view> seen;
  for (const std::string& name : classes) {
    const auto [first, is_new] = seen.emplace(spelling_of(name, ignores_case), name);
    if (is_new) continue;
    throw InputError(
        fmt::format("the classes {:?} and {:?} of {} differ only in spelling or Unicode form; merge "
                    "them, or rename one",
                    first->second, name, split.string()));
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
                     printable(sizes), printable(join(names, ", ")));
}

void require_distinct_classes(const Index& index, const std::filesystem::path& split) {
  check_classes(index.classes(), subfolders_of_classes(index), split);
}

void require_plausible_classes(const Index& index, const std::filesystem::path& split) {
  const std::vector<std::string>& classes = index.classes();
  const std::vector<Subfolders> subfolders = subfolders_of_classes(index);
  const std::vector<std::size_t> counts = index.images_per_class();
  const auto empty = static_cast<std::size_t>(std::ranges::count(counts, 0));
  if (classes.size() - empty == 1) {
    const int only = index.label(0);
    const bool is_too_high = subfolders[only].size() > subfolders[only].count(flat_folder);
    throw InputError(fmt::format(
        "{} has only one class, {}, so there is nothing to learn; {}", split.string(), classes[only],
        is_too_high ? fmt::format("did you mean {}?", (split / classes[only]).string())
                    : "name the folder that has one folder of images a class"));
  }
  check_classes(classes, subfolders, split);
  if (empty > 0) {
    print_warning(
        fmt::format("{} of the classes of {}, such as {}, have no images, so they cannot be learned", empty,
                    split.string(), classes[std::ranges::find(counts, 0) - counts.begin()]));
  }
}

}  // namespace trainer

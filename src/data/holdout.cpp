#include "data/holdout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "support/checksum.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

using Places = std::vector<std::uint32_t>;
using ChecksumSet = std::unordered_set<std::uint64_t>;

/// Their list must fit the header of a safetensors file.
constexpr std::size_t most_held_out = 3'000'000;

long share_of(const Places& images, double fraction) {
  const long size = std::ssize(images);
  return size < 2 ? 0 : std::clamp(std::lround(fraction * size), 1L, size - 1);
}

Places places_of(const ChecksumSet& wanted, const Checksums& contents) {
  Places places;
  for (std::uint32_t image = 0; image < contents.size(); ++image) {
    if (wanted.contains(contents[image])) places.push_back(image);
  }
  return places;
}

Places choose_by_seed(const Dataset& whole, double fraction, long seed) {
  Places places;
  for (Places& images : whole.index().images_by_class()) {
    const auto end = images.begin() + share_of(images, fraction);
    std::ranges::nth_element(images, end, {}, [&](std::uint32_t image) {
      return std::pair(checksum(whole.name(image), seed), image);
    });
    places.insert(places.end(), images.begin(), end);
  }
  std::ranges::sort(places);
  return places;
}

/// Returns the held-out images if `whole` still has them all, by their bytes or else by their names.
std::optional<Places> find_all(const Dataset& whole, const Checksums& contents, const Holdout& holdout) {
  ChecksumSet missing(holdout.contents.begin(), holdout.contents.end());
  Places same_bytes = places_of(missing, contents);
  for (const std::uint32_t image : same_bytes) missing.erase(contents[image]);
  if (!same_bytes.empty() && missing.empty()) return same_bytes;

  const Places named = holdout.seed ? choose_by_seed(whole, holdout.fraction, *holdout.seed) : holdout.places;
  if (named.empty() || std::ranges::max(named) >= whole.size() ||
      whole.subset(named).fingerprint() != holdout.fingerprint)
    return std::nullopt;
  // Files that were numbered anew have the old names and other images.
  return std::ranges::includes(named, same_bytes) ? std::optional(named) : std::nullopt;
}

Holdout describe(const Dataset& whole, const Checksums& contents, double fraction, Places places) {
  Holdout holdout{fraction, whole.subset(places).fingerprint(), {}, std::move(places)};
  for (const std::uint32_t image : holdout.places) holdout.contents.push_back(contents[image]);
  return holdout;
}

[[noreturn]] void refuse_changed(const Dataset& whole, const EarlierStage& earlier) {
  throw InputError(fmt::format(
      "{} has changed since {} was trained on it, so its held-out images are no longer known; give --val-dir",
      whole.path().string(), earlier.file));
}

Places inherit(const Dataset& whole, const Checksums& contents, const EarlierStage& earlier) {
  const std::optional<Holdout>& before = earlier.seen.holdout;
  if (!before) return {};
  if (std::optional<Places> all = find_all(whole, contents, *before)) return std::move(*all);
  if (before->seed && std::ranges::find_first_of(whole.classes(), earlier.classes) != whole.classes().end())
    refuse_changed(whole, earlier);
  return places_of({before->contents.begin(), before->contents.end()}, contents);
}

void require_unseen(const Dataset& whole, const Checksums& contents, const EarlierStage& earlier) {
  const Checksums& trained = earlier.seen.trained;
  // Two data sets may share a few images.
  if (20 * places_of({trained.begin(), trained.end()}, contents).size() <=
      std::min(trained.size(), contents.size()))
    return;
  throw InputError(
      fmt::format("{} was trained on the images of {} without holding any out, so --val-fraction would score "
                  "too high; give --val-dir images that it has not seen, or train anew with --val-fraction "
                  "and another --checkpoint-format",
                  earlier.file, whole.path().string()));
}

void add_share(Places images, const Checksums& contents, double fraction, ChecksumSet& held) {
  std::ranges::sort(images, {}, [&](std::uint32_t image) { return contents[image]; });
  for (const std::uint32_t image : images | std::views::take(share_of(images, fraction))) {
    if (contents[image] != contents[images.back()]) held.insert(contents[image]);
  }
}

}  // namespace

Holdout choose_holdout(const Dataset& whole, const Checksums& contents, double fraction,
                       const EarlierStage& earlier) {
  const Places inherited = inherit(whole, contents, earlier);
  std::set<std::string_view> settled_classes;
  if (inherited.empty()) {
    require_unseen(whole, contents, earlier);
  } else if (const double before = earlier.seen.holdout.value().fraction; before != fraction) {
    throw InputError(
        fmt::format("{} was trained on all but a share of {} of {}, and the same images must stay held out; "
                    "give --val-fraction {}",
                    earlier.file, before, whole.path().string(), before));
  } else {
    settled_classes.insert(earlier.classes.begin(), earlier.classes.end());
  }
  ChecksumSet held;
  for (const std::uint32_t image : inherited) {
    held.insert(contents[image]);
    settled_classes.insert(whole.classes()[whole.label(image)]);
  }
  for (std::size_t label = 0; const Places& images : whole.index().images_by_class()) {
    if (!settled_classes.contains(whole.classes()[label++])) add_share(images, contents, fraction, held);
  }
  Places places = places_of(held, contents);
  if (places.empty() || places.size() == whole.size())
    throw InputError(fmt::format(
        "no class of {} has two images that differ, so --val-fraction can hold none out; add images",
        whole.path().string()));
  if (places.size() > most_held_out)
    throw InputError(fmt::format("--val-fraction holds out at most {} images; lower it", most_held_out));
  return describe(whole, contents, fraction, std::move(places));
}

Holdout find_holdout(const Dataset& whole, const Checksums& contents, const EarlierStage& earlier) {
  const Holdout& before = earlier.seen.holdout.value();
  const std::optional<Places> places = find_all(whole, contents, before);
  if (!places) refuse_changed(whole, earlier);
  return describe(whole, contents, before.fraction, *places);
}

Places places_besides(const Places& places, std::size_t images) {
  Places others;
  std::ranges::set_difference(std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(images)), places,
                              std::back_inserter(others));
  return others;
}

}  // namespace trainer

#include "data/archives/shard_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "data/storage/class_names.hpp"
#include "data/storage/file_names.hpp"

namespace trainer {
namespace {

constexpr std::string_view digits = "0123456789";

struct ShardName {
  std::string pattern;  ///< This is the path without the number, which all shards of a set have in common.
  std::string number;
  std::optional<int> total;
};

/// The number is the one before "-of-", or else the last.
std::optional<ShardName> parse_shard_name(std::string_view path) {
  std::string_view stem = file_name(path);
  const std::string folder(path.substr(0, path.size() - stem.size()));
  stem = has_parquet_extension(stem) ? without_extension(stem)
                                     : stem.substr(0, stem.size() - archive_extension_size(stem));
  const bool is_wordnet_id =
      stem.size() == 9 && stem[0] == 'n' && stem.find_first_not_of(digits, 1) == stem.npos;
  const std::vector<std::string> words = words_of(stem);
  if (is_wordnet_id || (words.size() == 1 && (words[0] == "class" || words[0] == "label")))
    return std::nullopt;

  std::optional<int> total;
  for (const std::string_view of : {"-of-", "_of_"}) {
    const std::size_t at = stem.rfind(of);
    if (total || at == stem.npos) continue;
    const std::string_view rest = stem.substr(at + of.size());
    total = class_number(rest.substr(0, rest.find_first_not_of(digits)));
    if (total) stem = stem.substr(0, at);
  }
  const std::size_t end = stem.find_last_of(digits) + 1;
  if (end == 0) return std::nullopt;
  const std::size_t begin = stem.find_last_not_of(digits, end - 1) + 1;
  return ShardName{fmt::format("{}{}#{}", folder, stem.substr(0, begin), stem.substr(end)),
                   std::string(stem.substr(begin, end - begin)), total};
}

}  // namespace

bool are_shard_names(const std::vector<std::string>& names) {
  std::map<std::string, std::size_t> sets;
  std::size_t counted = 0;
  for (const std::string& name : names) {
    const std::optional<ShardName> shard = parse_shard_name(name);
    if (names_a_share(name.substr(0, name.find('.'))) || (shard && (shard->total || shard->pattern == "#"))) {
      ++counted;
    } else if (shard) {
      ++sets[shard->pattern];
    }
  }
  for (const auto& [pattern, count] : sets) counted += count > 1 ? count : 0;
  return 2 * counted > names.size();
}

void require_all_shards(const std::vector<std::string>& paths, const ListingOptions& options) {
  struct ShardSet {
    std::map<int, std::string_view> paths;
    std::optional<int> total;
    bool is_counted = false;  ///< Years and dates are not.
  };
  std::map<std::string, ShardSet> sets;
  for (const std::string& path : paths) {
    const std::optional<ShardName> shard = parse_shard_name(path);
    const std::optional<int> number = shard ? class_number(shard->number) : std::nullopt;
    if (!shard || !number) continue;
    ShardSet& set = sets.try_emplace(shard->pattern, ShardSet{.total = shard->total}).first->second;
    const std::string_view first = set.paths.empty() ? std::string_view(path) : set.paths.begin()->second;
    const auto [same, is_new] = set.paths.emplace(*number, path);
    if (set.total != shard->total || (set.total && !is_new)) {
      throw InputError(fmt::format("{} and {} may be versions of the same images; remove one version",
                                   is_new ? first : same->second, path));
    }
    set.is_counted |= *number <= 1 || shard->number.starts_with('0') || names_a_share(file_name(path));
  }
  for (const auto& [pattern, set] : sets) {
    const auto& [first, path] = *set.paths.begin();
    const long expected = set.total ? *set.total : 1L + set.paths.rbegin()->first - first;
    // Numbers that lie far apart are more likely names.
    const bool is_series = set.total || (set.is_counted && 10 * std::ssize(set.paths) > expected);
    if (!is_series || std::ssize(set.paths) >= expected) continue;
    // A set may count from 0 or from 1.
    int missing = !set.total ? first : set.paths.contains(*set.total) ? 1 : 0;
    while (set.paths.contains(missing)) ++missing;
    leave_out(options,
              fmt::format("{} of the {} shards that go with {} are missing, such as number {}",
                          expected - std::ssize(set.paths), expected, path, missing),
              "fetch them");
  }
}

}  // namespace trainer

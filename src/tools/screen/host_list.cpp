#include "tools/screen/host_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::screen {
namespace {

using Hosts = std::vector<std::string>;

constexpr std::size_t most_hosts = 100'000;
constexpr std::size_t longest_host = 255;

[[noreturn]] void refuse_list(const std::string& flag) {
  throw InputError(fmt::format("{} is no list of at most {} hosts; write it as nid1,nid2 or nid[001-003,007]",
                               flag, most_hosts));
}

/// Expands what stands between two brackets. The first number of a range gives the width.
Hosts expand_ranges(std::string_view ranges, const std::string& flag) {
  const auto number = [&](const std::string& digits) {
    if (digits.empty() || digits.size() > 18 || digits.find_first_not_of("0123456789") != std::string::npos)
      refuse_list(flag);
    return std::stoul(digits);
  };
  Hosts numbers;
  for (const std::string& range : split(ranges, ',')) {
    const std::size_t dash = range.find('-');
    const std::string start = range.substr(0, dash);
    const std::size_t first = number(start),
                      last = dash == std::string::npos ? first : number(range.substr(dash + 1));
    if (last < first || numbers.size() + (last - first) >= most_hosts) refuse_list(flag);
    for (std::size_t i = first; i <= last; ++i) numbers.push_back(fmt::format("{:0{}}", i, start.size()));
  }
  return numbers;
}

/// Takes the text up to the next separator outside brackets off `list`, and expands it.
Hosts expand_next(std::string_view& list, const std::string& flag) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  Hosts hosts{""};
  while (!list.empty() && list[0] != ',' && std::isspace(static_cast<unsigned char>(list[0])) == 0) {
    std::size_t length = std::ranges::find_if_not(list, is_in_name) - list.begin();
    Hosts endings{std::string(list.substr(0, length))};
    if (length == 0) {
      if (list[0] != '[' || list.find(']') == std::string_view::npos) refuse_list(flag);
      length = list.find(']') + 1;
      endings = expand_ranges(list.substr(1, length - 2), flag);
    }
    if (endings.empty() || hosts.size() * endings.size() > most_hosts ||
        hosts[0].size() + endings[0].size() > longest_host)
      refuse_list(flag);
    list.remove_prefix(length);
    Hosts longer;
    for (const std::string& host : hosts) {
      for (const std::string& ending : endings) longer.push_back(host + ending);
    }
    hosts = std::move(longer);
  }
  return hosts;
}

}  // namespace

std::vector<std::string> expand_host_list(std::string_view list, const std::string& flag) {
  Hosts hosts;
  std::set<std::string> seen{""};
  for (std::size_t named = 0; !list.empty(); list.remove_prefix(list.empty() ? 0 : 1)) {
    for (const std::string& host : expand_next(list, flag)) {
      if (!host.empty() && ++named > most_hosts) refuse_list(flag);
      if (seen.insert(host).second) hosts.push_back(host);
    }
  }
  return hosts;
}

}  // namespace trainer::screen

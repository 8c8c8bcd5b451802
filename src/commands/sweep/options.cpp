#include "commands/sweep/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "config/flag_parser.hpp"
#include "config/members.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"

namespace trainer::sweep {
namespace {

constexpr const char* description =
    "Submits a job for each number of nodes and one for the report. Run again, it submits what is missing.";
constexpr const char* footer =
    "Flags after -- go to trainer bench.\n\n"
    "Examples:\n"
    "  trainer sweep --site shaheen --nodes 16 --dry-run\n"
    "  trainer sweep --site ibex --gpus 16 --sbatch=--account=k1234 -- --mixed-precision\n"
    "  trainer sweep --local --batch 16 -- --image-size 64";

/// Maps each flag to whether it takes a value.
using FlagTable = std::map<std::string, bool>;

/// Returns the argument's flag without its value, spelled with dashes.
std::string flag_of(const std::string& argument) {
  std::string flag = argument.substr(0, argument.find('='));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

/// Returns the flag that `typed` is or abbreviates, or nothing if there is none.
std::optional<std::string> expand_abbreviation(const std::string& typed, const FlagTable& flags) {
  if (flags.contains(typed)) return typed;
  std::vector<std::string> matches;
  for (const auto& [flag, takes_value] : flags) {
    if (typed.size() > 2 && flag.starts_with(typed)) matches.push_back(flag);
  }
  if (matches.size() > 1) {
    throw InputError(fmt::format("{} is ambiguous; write {}", typed, fmt::join(matches, " or ")));
  }
  return matches.empty() ? std::nullopt : std::optional(matches.front());
}

struct SplitArguments {
  std::vector<std::string> sweep_flags;  ///< Each flag in full, joined to its value by `=`.
  std::vector<std::string> bench_flags;
};

SplitArguments split_arguments(const std::vector<std::string>& arguments, const FlagTable& flags) {
  SplitArguments split;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--") {
      split.bench_flags.assign(word + 1, arguments.end());
      break;
    }
    const std::optional<std::string> flag = expand_abbreviation(flag_of(*word), flags);
    if (!flag) {
      split.sweep_flags.push_back(*word);
    } else if (const std::size_t equals = word->find('='); equals != std::string::npos) {
      split.sweep_flags.push_back(*flag + word->substr(equals));
    } else if (flags.at(*flag) && word + 1 != arguments.end()) {
      split.sweep_flags.push_back(*flag + "=" + *++word);
    } else {
      split.sweep_flags.push_back(*flag);
    }
  }
  return split;
}

void refuse_conflicts(const SweepRequest& request) {
  const SweepOptions& options = request.options;
  if (options.nodes() && options.gpus())
    throw InputError("give --nodes for CPUs or --gpus for GPUs, not both");
  if (options.batch() && options.global_batch_size()) {
    throw InputError("give --batch or --global-batch-size, not both");
  }
  if (options.local() && options.nodes().value_or(1) != 1) {
    throw InputError("--local runs on this machine alone; drop --nodes");
  }
  constexpr std::array set_for_each_point{"--batch-size", "--global-batch-size", "--threads", "--record",
                                          "--results-dir"};
  for (const std::string& argument : request.bench_flags) {
    const std::string flag = flag_of(argument);
    if (std::ranges::count(set_for_each_point, flag) > 0) {
      throw InputError(fmt::format("the sweep sets {} for each point; see --help for its own options", flag));
    }
  }
}

}  // namespace

std::optional<SweepRequest> parse_request(const std::vector<std::string>& arguments) {
  SweepRequest request{.arguments = arguments};
  FlagParser parser("trainer sweep", description, footer);
  FlagTable flags{{"--help", false}, {"--sbatch", true}};
  const auto add = [&](const char* title, AnyOption& option) {
    parser.add(title, option);
    flags[option.flag()] = !option.is_toggle();
  };
  for_each_option(request.options, add);
  for_each_option(request.script_options, add);
  parser.add_action(SweepOptions::title, "--sbatch", "OPTION",
                    "Give every job this option of sbatch; may be repeated",
                    [&](const std::string& option, Source) { request.sbatch_options.push_back(option); });

  SplitArguments split = split_arguments(arguments, flags);
  if (!parser.parse(std::move(split.sweep_flags))) {
    print_line(parser.help());
    return std::nullopt;
  }
  request.bench_flags = std::move(split.bench_flags);
  refuse_conflicts(request);
  return request;
}

}  // namespace trainer::sweep

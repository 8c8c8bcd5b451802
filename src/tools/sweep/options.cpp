#include "tools/sweep/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/flag_parser.hpp"
#include "support/error.hpp"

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

/// Returns the argument's flag without its value, spelled with dashes.
std::string flag_of(const std::string& argument) {
  std::string flag = argument.substr(0, argument.find('='));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

/// The parser fills in `request`, which must outlive it.
FlagParser make_parser(SweepRequest& request) {
  FlagParser parser("trainer sweep", description, footer);
  parser.follow_getopt();
  parser.add_all(request.options);
  parser.add_all(request.script_options);
  parser.add_action(SweepOptions::title, "--sbatch", "OPTION",
                    "Give every job this option of sbatch; may be repeated",
                    [&](const std::string& option, Source) { request.sbatch_options.push_back(option); });
  return parser;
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
  FlagParser parser = make_parser(request);
  const auto separator = std::ranges::find(arguments, "--");
  if (!parser.parse({arguments.begin(), separator})) return std::nullopt;
  if (separator != arguments.end()) request.bench_flags.assign(separator + 1, arguments.end());
  refuse_conflicts(request);
  return request;
}

Help help() {
  SweepRequest request;
  return make_parser(request).help();
}

}  // namespace trainer::sweep

#include "telemetry/job_layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>
#include <tuple>

#include "support/progress.hpp"

namespace trainer {
namespace {

/// Containers and test clusters give one machine several host names, but it has booted only once.
std::string machine_id(const std::string& host) {
  std::string id;
  return std::ifstream("/proc/sys/kernel/random/boot_id") >> id ? id : host;
}

struct RankInfo {
  std::string machine;  ///< It is empty for a rank of which only the host is known.
  CpuSet cpus;
  Placement placement;
  NodeKind hardware;  ///< Its list of hosts is empty.
};

std::string serialize(const RankInfo& rank) {
  const Placement& place = rank.placement;
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{} {} {}", rank.machine, place.host, place.device,
                     rank.hardware.cpu, rank.hardware.gpu, rank.hardware.instruction_set, place.local_rank,
                     place.threads, fmt::join(rank.cpus.list(), " "));
}

RankInfo parse_rank_info(const std::string& text) {
  std::istringstream fields(text);
  RankInfo rank;
  Placement& place = rank.placement;
  for (std::string* line : {&rank.machine, &place.host, &place.device, &rank.hardware.cpu, &rank.hardware.gpu,
                            &rank.hardware.instruction_set}) {
    std::getline(fields, *line);
  }
  fields >> place.local_rank >> place.threads;
  rank.cpus = CpuSet({std::istream_iterator<int>(fields), std::istream_iterator<int>()});
  place.cpus = rank.cpus.to_string();
  return rank;
}

/// Spreads each rank's threads evenly over its CPUs and looks for a CPU with more than one.
bool is_oversubscribed(const std::vector<RankInfo>& all) {
  std::map<std::pair<std::string, int>, double> load;
  for (const RankInfo& rank : all) {
    const std::vector<int> cpus = rank.cpus.list();
    for (const int cpu : cpus)
      load[{rank.machine, cpu}] += static_cast<double>(rank.placement.threads) / cpus.size();
  }
  return std::ranges::any_of(load, [](const auto& cpu) { return cpu.second > 1 + 1e-6; });
}

std::vector<NodeKind> group_by_hardware(const std::vector<RankInfo>& all) {
  const auto key = [](const NodeKind& kind) { return std::tie(kind.cpu, kind.gpu, kind.instruction_set); };
  std::vector<NodeKind> kinds;
  std::set<std::pair<std::ptrdiff_t, std::string>> listed;
  for (const RankInfo& rank : all) {
    if (rank.machine.empty()) continue;
    auto kind = std::ranges::find(kinds, key(rank.hardware), key);
    if (kind == kinds.end()) kind = kinds.insert(kind, rank.hardware);
    if (listed.emplace(kind - kinds.begin(), rank.placement.host).second)
      kind->hosts.push_back(rank.placement.host);
  }
  return kinds;
}

}  // namespace

JobLayout gather_layout(const World& world, Communicator& ranks, int threads, const DeviceInfo& device) {
  return layout_of(world, ranks.gather(describe_rank(world, threads, device)), device);
}

std::string describe_rank(const World& world, int threads, const DeviceInfo& device) {
  const Identity& self = world.identity();
  return serialize(RankInfo{machine_id(self.host),
                            world.cpus(),
                            {self.local_rank, self.host, {}, threads, device.device},
                            {cpu_model(), device.model, device.instruction_set}});
}

std::string describe_unknown_rank(const std::string& host, int local_rank) {
  return serialize(RankInfo{.placement = {.local_rank = local_rank, .host = host}});
}

JobLayout layout_of(const World& world, const std::vector<std::string>& descriptions,
                    const DeviceInfo& device) {
  const Identity& self = world.identity();
  std::vector<RankInfo> all;
  std::ranges::transform(descriptions, std::back_inserter(all), parse_rank_info);

  JobLayout layout{device.backend, self.discovery, self.nodes, is_oversubscribed(all), device.emulated};
  std::ranges::transform(all, std::back_inserter(layout.placement), &RankInfo::placement);
  layout.node_kinds = group_by_hardware(all);
  return layout;
}

void print_rank_table(const JobLayout& layout) {
  std::size_t host_width = 4, cpus_width = 5;
  for (const Placement& place : layout.placement) {
    host_width = std::max(host_width, place.host.size());
    cpus_width = std::max(cpus_width, place.cpus.size());
  }
  std::string table;
  const auto add_row = [&](auto rank, auto local, auto host, auto cpus, auto threads,
                           std::string_view device) {
    table += fmt::format("{:>5}  {:>5}  {:{}}  {:{}}  {:>7}{}{}\n", rank, local, host, host_width, cpus,
                         cpus_width, threads, device.empty() ? "" : "  ", device);
  };
  add_row("rank", "local", "host", "cores", "threads", layout.placement.at(0).device.empty() ? "" : "device");
  for (int rank = 0; const Placement& place : layout.placement) {
    add_row(rank++, place.local_rank, place.host, place.cpus, place.threads, place.device);
  }
  print_line(table);
}

}  // namespace trainer

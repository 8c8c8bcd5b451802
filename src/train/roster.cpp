#include "train/roster.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>
#include <tuple>

#include "comm/collective.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Containers and test clusters give one machine several host names, but it has booted only once.
std::string machine_id(const std::string& host) {
  std::string id;
  return std::ifstream("/proc/sys/kernel/random/boot_id") >> id ? id : host;
}

struct Seat {
  std::string machine;
  CpuSet cpus;
  Placement placement;
  NodeKind hardware;  ///< With no hosts
};

std::string to_text(const Seat& seat) {
  const Placement& place = seat.placement;
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{} {} {}", seat.machine, place.host, place.device,
                     seat.hardware.cpu, seat.hardware.gpu, seat.hardware.instruction_set, place.local_rank,
                     place.threads, fmt::join(seat.cpus.list(), " "));
}

Seat parse_seat(const std::string& text) {
  std::istringstream fields(text);
  Seat seat;
  Placement& place = seat.placement;
  for (std::string* line : {&seat.machine, &place.host, &place.device, &seat.hardware.cpu, &seat.hardware.gpu,
                            &seat.hardware.instruction_set}) {
    std::getline(fields, *line);
  }
  fields >> place.local_rank >> place.threads;
  seat.cpus = CpuSet({std::istream_iterator<int>(fields), std::istream_iterator<int>()});
  place.cpus = seat.cpus.to_string();
  return seat;
}

/// Spreads each rank's threads evenly over its CPUs and looks for a CPU with more than one.
bool is_oversubscribed(const std::vector<Seat>& seats) {
  std::map<std::pair<std::string, int>, double> load;
  for (const Seat& seat : seats) {
    const std::vector<int> cpus = seat.cpus.list();
    for (const int cpu : cpus)
      load[{seat.machine, cpu}] += static_cast<double>(seat.placement.threads) / cpus.size();
  }
  return std::ranges::any_of(load, [](const auto& cpu) { return cpu.second > 1 + 1e-6; });
}

std::vector<NodeKind> group_by_hardware(const std::vector<Seat>& seats) {
  const auto key = [](const NodeKind& kind) { return std::tie(kind.cpu, kind.gpu, kind.instruction_set); };
  std::vector<NodeKind> kinds;
  std::set<std::pair<std::ptrdiff_t, std::string>> listed;
  for (const Seat& seat : seats) {
    auto kind = std::ranges::find(kinds, key(seat.hardware), key);
    if (kind == kinds.end()) kind = kinds.insert(kind, seat.hardware);
    if (listed.emplace(kind - kinds.begin(), seat.placement.host).second)
      kind->hosts.push_back(seat.placement.host);
  }
  return kinds;
}

}  // namespace

Layout gather_layout(const Job& job, int threads, const DeviceInfo& device) {
  const Identity& self = job.world.identity();
  const Seat own{machine_id(self.host),
                 job.world.cpus(),
                 {self.local_rank, self.host, {}, threads, device.device},
                 {cpu_model(), device.model, device.instruction_set}};
  std::vector<Seat> seats;
  std::ranges::transform(job.ranks.gather(to_text(own)), std::back_inserter(seats), parse_seat);

  Layout layout{device.backend, self.discovery, self.nodes, is_oversubscribed(seats), device.emulated};
  std::ranges::transform(seats, std::back_inserter(layout.placement), &Seat::placement);
  layout.node_kinds = group_by_hardware(seats);
  return layout;
}

void print_rank_table(const Layout& layout) {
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

void require_agreement(Communicator& ranks, const std::string& settings) {
  const std::string own = fmt::format("version {}\n{}", version_and_commit(), settings);
  std::istringstream theirs(broadcast_text(ranks, own));
  run_collectively(ranks, [&] {
    std::istringstream ours(own);
    for (std::string line, first; std::getline(ours, line) && std::getline(theirs, first);) {
      if (line == first) continue;
      throw InputError(
          fmt::format("ranks disagree: this one has '{}' where rank 0 has '{}'; start all of them with "
                      "the same program and flags",
                      line, first));
    }
  });
}

}  // namespace trainer

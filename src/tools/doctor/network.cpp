#include "tools/doctor/checklist.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "comm/allreduce.hpp"
#include "comm/collective.hpp"
#include "comm/sum_pattern.hpp"

namespace trainer {
namespace {

/// Returns an empty text for anything but an IP address.
std::string numeric_host(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> text{};
  return getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0 ? text.data()
                                                                                               : "";
}

std::string interface_of(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  ifaddrs* first = nullptr;
  if (getsockname(socket, address, &size) != 0 || getifaddrs(&first) != 0) return "an unknown interface";
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> interfaces(first, freeifaddrs);

  std::string host = numeric_host(address);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (numeric_host(entry->ifa_addr) == host) return entry->ifa_name;
  }
  return host;
}

/// Returns what this process's open TCP connections have received so far, by network interface. MPI does not
/// say which transport it chose, and a slow sum proves little on a busy machine, but these counters do.
std::map<std::string, std::uint64_t> tcp_bytes_received() {
  std::map<std::string, std::uint64_t> bytes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    tcp_info info{};
    socklen_t size = sizeof(info);
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_bytes_received > 0)
      bytes[interface_of(descriptor)] += info.tcpi_bytes_received;
  }
  return bytes;
}

void warn_of_tcp(const Job& job, std::size_t bytes_summed, Checklist& checklist) {
  // Start-up and control messages use TCP on any network, but they are far smaller than the sums.
  std::string found;
  for (const auto& [interface, bytes] : tcp_bytes_received()) {
    if (bytes > bytes_summed / 4 / job.ranks.size())
      found = fmt::format("{} on {}", interface, job.world.identity().host);
  }
  std::vector<std::string> users = job.ranks.gather(found);
  std::erase(users, "");
  if (users.empty()) return checklist.pass("transport: the sums did not go over TCP");
  checklist.warn(fmt::format(
      "transport: the sums went over TCP, through {}. If the nodes have a faster network, build with the "
      "site's MPI, and unset UCX_TLS, FI_PROVIDER and OMPI_MCA_btl. To choose the interface, export "
      "OMPI_MCA_btl_tcp_if_include=ib0 (Open MPI), UCX_NET_DEVICES=mlx5_0:1 (UCX) or FI_TCP_IFACE=ib0 "
      "(libfabric)",
      users.front()));
}

}  // namespace

void check_allreduce(const Job& job, double megabytes, Watchdog& watchdog, Checklist& checklist) {
  const int ranks = job.ranks.size();
  constexpr std::size_t group_bytes = Parameter::alignment * sizeof(float);
  std::vector<float> values(static_cast<std::size_t>(megabytes * 1e6) / group_bytes * Parameter::alignment);
  const std::unique_ptr<comm::Fabric> fabric = job.ranks.make_fabric();
  const comm::Topology topology = job.ranks.topology();
  const comm::Allreduce allreduce(*fabric, topology, AllreduceAlgorithm::automatic);
  const auto inbox =
      fabric->allocate(comm::Allreduce::recv_buffer_size(topology, values.size()) * sizeof(float));
  std::array<double, 5> seconds{};
  std::size_t wrong = 0;
  for (int round = 0; double& elapsed : seconds) {
    watchdog.begin({"the allreduce check"});
    const SumPattern pattern(job.ranks.rank(), ranks, round++);
    pattern.fill(values);
    barrier(job.ranks);
    const Stopwatch clock;
    fabric->start(
        {}, [&](comm::Task& task) { allreduce.sum(task, {values.data(), values.size()}, inbox.get()); });
    fabric->wait();
    elapsed = clock.seconds();
    wrong += pattern.count_wrong(values, {0, values.size()});
  }

  sum(job.ranks, seconds);
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2] / ranks;
  const double bus = bus_bytes_per_second(values.size() * sizeof(float), ranks, median);
  checklist.on_every_rank(
      "MPI allreduce",
      fmt::format("{} MB on {} ranks, every sum right; {:.1f} ms, bus bandwidth {:.2f} GB/s", megabytes,
                  ranks, 1e3 * median, bus / 1e9),
      wrong == 0 ? "" : fmt::format("{} wrong sums; suspect the network or the memory", wrong));
  warn_of_tcp(job, seconds.size() * values.size() * sizeof(float), checklist);
}

}  // namespace trainer

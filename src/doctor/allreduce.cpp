#include "doctor/allreduce.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "comm/collective.hpp"
#include "doctor/tcp_traffic.hpp"

namespace trainer {
namespace {

/// Whole numbers whose sum over 100,000 ranks is exact in fp32, in any order. They differ by rank, place and
/// round, so that a lost rank, a shifted block and a stale buffer all show.
class Pattern {
 public:
  Pattern(int ranks, int round) : ranks_(ranks), round_(round) {
    for (int rank = 0; rank < ranks; ++rank) sum_of_offsets_ += offset(rank);
  }
  float term(int rank, std::size_t i) const { return static_cast<float>(base(i) + offset(rank)); }
  float sum(std::size_t i) const { return static_cast<float>(ranks_ * base(i) + sum_of_offsets_); }

 private:
  int base(std::size_t i) const { return static_cast<int>((i + round_) % 127); }
  static int offset(int rank) { return 1 + rank % 31; }

  int ranks_;
  int round_;
  int sum_of_offsets_ = 0;
};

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
  std::vector<float> values(static_cast<std::size_t>(megabytes * 1e6) / sizeof(float));
  const std::unique_ptr<Reducer> reducer = job.ranks.make_reducer();
  std::array<double, 5> seconds{};
  std::size_t wrong = 0;
  for (int round = 0; double& elapsed : seconds) {
    watchdog.begin({"the allreduce check"});
    const Pattern pattern(ranks, round++);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = pattern.term(job.ranks.rank(), i);
    barrier(job.ranks);
    const Stopwatch clock;
    reducer->start(values.data(), values.size());
    reducer->wait();
    elapsed = clock.seconds();
    for (std::size_t i = 0; i < values.size(); ++i) wrong += values[i] != pattern.sum(i) ? 1 : 0;
  }

  sum(job.ranks, seconds);
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2] / ranks;
  const double bus_gigabytes = megabytes / 1e3 * 2 * (ranks - 1) / ranks;
  checklist.on_every_rank(
      "MPI allreduce",
      fmt::format("{} MB on {} ranks, every sum right; {:.1f} ms, bus bandwidth {:.2f} GB/s", megabytes,
                  ranks, 1e3 * median, bus_gigabytes / median),
      wrong == 0 ? "" : fmt::format("{} wrong sums; suspect the network or the memory", wrong));
  warn_of_tcp(job, seconds.size() * values.size() * sizeof(float), checklist);
}

}  // namespace trainer

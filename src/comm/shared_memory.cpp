#include "comm/shared_memory.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "comm/collective.hpp"

namespace trainer::comm {
namespace {

std::shared_ptr<std::byte> attach(int segment, pid_t creator, std::size_t bytes) {
  // In a container of its own, a rank could find another segment under that number.
  shmid_ds status{};
  if (shmctl(segment, IPC_STAT, &status) != 0 || status.shm_cpid != creator || status.shm_segsz != bytes)
    return nullptr;
  void* const address = shmat(segment, nullptr, 0);
  if (reinterpret_cast<std::intptr_t>(address) == -1) return nullptr;
  // A failure is harmless, because small pages only cost speed.
  static_cast<void>(madvise(address, bytes, MADV_HUGEPAGE));
  return {static_cast<std::byte*>(address), [](std::byte* pages) { static_cast<void>(shmdt(pages)); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_node_memory(Communicator& ranks, std::size_t bytes) {
  const Topology topology = ranks.topology();
  const int leader = topology.node_ranks().front();
  std::vector<double> all(2 * topology.nodes.size());
  double &segment = all[2L * leader], &creator = all[2L * leader + 1];
  const auto attach_to_segment = [&] {
    return attach(static_cast<int>(segment), static_cast<pid_t>(creator), bytes);
  };
  std::shared_ptr<std::byte> memory;
  if (topology.rank == leader) {
    segment = shmget(IPC_PRIVATE, bytes, 0600);
    creator = getpid();
    memory = attach_to_segment();
    // Linux keeps a removed segment, and lets others attach it, until the last process has left it.
    if (shmctl(static_cast<int>(segment), IPC_RMID, nullptr) != 0) memory = nullptr;
  }
  sum(ranks, all);
  if (topology.rank != leader) memory = attach_to_segment();
  return on_all(ranks, memory != nullptr) ? memory : nullptr;
}

}  // namespace trainer::comm

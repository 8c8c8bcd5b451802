#pragma once

#include <sched.h>

#include <optional>
#include <string>
#include <vector>

namespace trainer {

/// A set of logical CPUs. Trivially copyable, so that ranks can exchange it as bytes.
class CpuSet {
 public:
  CpuSet() = default;
  explicit CpuSet(const std::vector<int>& cpus);

  /// Where the calling thread may run now.
  static CpuSet of_thread();
  /// What the launcher gave this process, even where OMP_PROC_BIND has since narrowed the main thread.
  static CpuSet of_process();

  std::vector<int> list() const;
  int count() const { return CPU_COUNT(&set_); }
  /// Each core by its first hardware thread. Only for this machine's CPUs, like the next.
  std::vector<int> physical_cores() const;
  /// At least one: a kernel without NUMA has only domain 0.
  std::vector<int> numa_domains() const;
  /// Such as "0-3,8".
  std::string to_string() const;

  /// Lets the calling thread run on any of them. A new thread starts with its creator's narrower set.
  void adopt() const;

  bool operator==(const CpuSet& other) const { return CPU_EQUAL(&set_, &other.set_); }
  CpuSet& operator|=(const CpuSet& other);

 private:
  cpu_set_t set_{};
};

struct ThreadBudget {
  int threads = 1;
  std::string note;  ///< Why that is not what the job asked for; empty if it is
};

/// `requested` (--threads) is taken as it is. OMP_NUM_THREADS or else SLURM_CPUS_PER_TASK is capped at the
/// rank's share of `cpus`, which `sharers` ranks have. The default is its share of the physical cores.
ThreadBudget choose_threads(std::optional<int> requested, const CpuSet& cpus, int sharers);

}  // namespace trainer

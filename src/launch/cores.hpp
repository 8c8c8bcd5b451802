#pragma once

#include <sched.h>

#include <optional>
#include <string>
#include <vector>

namespace trainer {

/// Where a logical CPU lies in this machine. The defaults stand in for what is not known.
struct CpuPlace {
  int first_sibling = 0;  ///< The first hardware thread of its core.
  int numa_domain = 0;
  long second_level_bytes = 1 << 20;  ///< Its core's share of that cache.
  long last_level_bytes = 32 << 20;
  long cores_per_last_level = 8;
};

CpuPlace locate_cpu(int cpu);

/// A set of logical CPUs. It is trivially copyable, so that ranks can exchange it as bytes.
class CpuSet {
 public:
  CpuSet() = default;
  explicit CpuSet(const std::vector<int>& cpus);

  /// Returns the calling thread's current affinity.
  static CpuSet of_thread();
  /// Returns the affinity that the launcher gave this process, even if OMP_PROC_BIND has since narrowed the
  /// main thread's.
  static CpuSet of_process();

  std::vector<int> list() const;
  int count() const { return CPU_COUNT(&set_); }
  /// Returns the first hardware thread of each core. The set must describe this machine's CPUs.
  std::vector<int> physical_cores() const { return distinct(&CpuPlace::first_sibling); }
  /// Returns the NUMA domains of these CPUs, which must be this machine's. Without NUMA it returns {0}.
  std::vector<int> numa_domains() const { return distinct(&CpuPlace::numa_domain); }
  /// Formats the set as a CPU list, such as "0-3,8".
  std::string to_string() const;

  /// Sets the calling thread's affinity to this set. A new thread needs this because it inherits its
  /// creator's affinity, which may be a single core.
  void bind_this_thread() const;

  bool operator==(const CpuSet& other) const { return CPU_EQUAL(&set_, &other.set_); }
  CpuSet& operator|=(const CpuSet& other);

 private:
  std::vector<int> distinct(int CpuPlace::* place) const;

  cpu_set_t set_{};
};

struct ThreadBudget {
  int threads = 1;
  std::string note;  ///< Explains why `threads` differs from the request, and is otherwise empty.
  /// The threads that work outside OpenMP may use this many cores, since a low OMP_NUM_THREADS does not bind
  /// them.
  int cores = threads;
};

/// Chooses a rank's thread count. `requested` (--threads) is used unchanged. Otherwise OMP_NUM_THREADS or
/// else SLURM_CPUS_PER_TASK is capped at the rank's share of `cpus`, which `sharers` ranks divide. The
/// default is its share of the physical cores.
ThreadBudget choose_threads(std::optional<int> requested, const CpuSet& cpus, int sharers);

}  // namespace trainer

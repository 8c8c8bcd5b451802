#pragma once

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

}  // namespace trainer

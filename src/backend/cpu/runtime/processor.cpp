#include "backend/cpu/runtime/processor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <string>

#include "backend/cpu/runtime/instruction_set.hpp"
#include "launch/cores.hpp"

namespace trainer::cpu {
namespace {

/// Counts the CPUs in a mask of sysfs, which is groups of hexadecimal digits between commas.
long cpus_in_mask(const std::string& path) {
  std::ifstream file(path);
  long cpus = 0;
  for (unsigned long group = 0; file >> std::hex >> group; file.ignore()) cpus += std::popcount(group);
  return std::max(cpus, 1L);
}

void read_caches(Processor& processor) {
  const std::string cpu = fmt::format("/sys/devices/system/cpu/cpu{}", CpuSet::of_process().list().front());
  const long threads_per_core = cpus_in_mask(cpu + "/topology/thread_siblings");
  // The caches are listed from the first level to the last.
  for (int index = 0;; ++index) {
    const std::string cache = fmt::format("{}/cache/index{}", cpu, index);
    long level = 0, kilobytes = 0;
    if (!(std::ifstream(cache + "/level") >> level)) return;
    if (level < 2 || !(std::ifstream(cache + "/size") >> kilobytes) || kilobytes == 0) continue;
    processor.last_level_bytes = kilobytes << 10;
    processor.cores_per_last_level = std::max(cpus_in_mask(cache + "/shared_cpu_map") / threads_per_core, 1L);
    if (level == 2)
      processor.second_level_bytes = processor.last_level_bytes / processor.cores_per_last_level;
  }
}

}  // namespace

Processor Processor::detect() {
  Processor processor{.has_spare_adders = runs_avx512_on_zen4(),
                      .onednn_is_wider_in_fp32 = onednn_has_wide_sve(),
                      .onednn_is_wider_in_bf16 = onednn_has_amx()};
  read_caches(processor);
  return processor;
}

}  // namespace trainer::cpu

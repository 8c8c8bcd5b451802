#include <hwloc.h>

#include <algorithm>

#include "launch/cores.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

hwloc_topology_t load_topology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc();
  // The x86 component would move this thread to each CPU in turn, past the other ranks. Arm has none to turn
  // off.
  static_cast<void>(hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86"));
  if (hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) != 0 ||
      hwloc_topology_load(topology) != 0)
    throw Error(
        "hwloc cannot read this machine's topology; check that /sys is mounted, and unset HWLOC_XMLFILE");
  return topology;
}

}  // namespace

CpuPlace locate_cpu(int cpu) {
  // It is read once, since that takes thousands of files on a large node.
  static hwloc_topology* const topology = load_topology();
  CpuPlace place{cpu};
  for (hwloc_obj_t part = hwloc_get_pu_obj_by_os_index(topology, cpu); part != nullptr; part = part->parent) {
    if (part->type == HWLOC_OBJ_PU) place.numa_domain = std::max(hwloc_bitmap_first(part->nodeset), 0);
    if (part->type == HWLOC_OBJ_CORE) place.first_sibling = hwloc_bitmap_first(part->cpuset);
    if (hwloc_obj_type_is_dcache(part->type) == 0 || part->attr->cache.depth < 2 ||
        part->attr->cache.size == 0)
      continue;
    place.last_level_bytes = static_cast<long>(part->attr->cache.size);
    place.cores_per_last_level =
        std::max(hwloc_get_nbobjs_inside_cpuset_by_type(topology, part->cpuset, HWLOC_OBJ_CORE), 1);
    if (part->attr->cache.depth == 2)
      place.second_level_bytes = place.last_level_bytes / place.cores_per_last_level;
  }
  return place;
}

}  // namespace trainer

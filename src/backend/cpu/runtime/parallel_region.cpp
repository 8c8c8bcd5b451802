#include <omp.h>

#include <exception>

#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

void ThreadTeam::run(std::initializer_list<Tasks> groups) const {
  long total = 0;
  for (const Tasks& group : groups) total += group.count();
  if (total == 0) return;
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads_) if (total > 1)
  for (long index = 0; index < total; ++index) {
    const Tasks* group = groups.begin();
    long task = index;
    for (; task >= group->count(); ++group) task -= group->count();
    try {
      group->run(task, omp_get_thread_num());
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace trainer::cpu

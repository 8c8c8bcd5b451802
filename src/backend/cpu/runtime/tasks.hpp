#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <type_traits>

namespace trainer::cpu {

/// A number of tasks that can run in any order. Unlike std::function it keeps its lambda inline, since a step
/// allocates nothing. Whatever the lambda refers to must live until the tasks have run.
class Tasks {
 public:
  Tasks() = default;

  /// Task i is the call work(i, thread).
  template <typename Work>
  Tasks(long count, const Work& work)
      : count_(count), call_([](const void* stored, long task, int thread) {
          (*std::launder(static_cast<const Work*>(stored)))(task, thread);
        }) {
    static_assert(std::is_trivially_copyable_v<Work> && sizeof(Work) <= sizeof(work_));
    new (work_.data()) Work(work);
  }

  /// Returns the tasks of both groups, which it refers to.
  static Tasks join(const Tasks& first, const Tasks& second) {
    return {first.count_ + second.count_, [&first, &second](long task, int thread) {
              task < first.count_ ? first.run(task, thread) : second.run(task - first.count_, thread);
            }};
  }

  long count() const { return count_; }
  void run(long task, int thread) const { call_(work_.data(), task, thread); }

 private:
  long count_ = 0;
  void (*call_)(const void* stored, long task, int thread) = nullptr;
  alignas(std::max_align_t) std::array<std::byte, 96> work_{};
};

}  // namespace trainer::cpu

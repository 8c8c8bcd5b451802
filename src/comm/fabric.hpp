// The interface for communication between the ranks' devices: MPI for CPUs and NCCL for GPUs. Each reduction
// is written once, as a task made of these operations. Pointers refer to device memory, and all ranks start
// the same tasks.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "comm/kernels.hpp"
#include "comm/topology.hpp"

namespace trainer::comm {

using Kernel = std::variant<FindAbsMax, PackTensors, UnpackTensors, AddTerms, AddScaled, ComputeDots, AddDots,
                            AdasumMerge>;

/// The operations of one task. They are only queued, and take effect one after another.
class Task {
 public:
  virtual ~Task() = default;

  /// Returns a lane below Fabric::lanes. Tasks of one lane never overlap, so they can share scratch memory.
  virtual int lane() const = 0;

  virtual void compute(const Kernel& kernel) = 0;

  // These two call the library's allreduce over all ranks, in place. `scratch` must be as large as the
  // values, except with NCCL, which ignores it.
  virtual void sum(DeviceSpan values, void* scratch) = 0;
  virtual void maximum(std::uint32_t* values, std::size_t count) = 0;

  /// Sends each other member its shard. Their terms of this rank's shard arrive contiguously in
  /// `recv_buffer`.
  virtual void scatter(const RankGroup& group, DeviceSpan values, void* recv_buffer) = 0;
  /// Sends this rank's shard to the other members, and receives theirs.
  virtual void gather(const RankGroup& group, DeviceSpan values) = 0;
  /// Sends `out` to `peer` and receives `in` from it. The peer does the reverse. Either count may be 0.
  virtual void send_receive(int peer, DeviceSpan out, DeviceSpan in) = 0;
};

/// Describes a task in the timeline.
struct TaskLabel {
  const char* name = "";  ///< It must be a string literal.
  int bucket = -1;
  std::size_t bytes = 0;
};

struct TaskSpan {
  TaskLabel label;
  int lane = 0;
  std::chrono::steady_clock::time_point begin, end;
};

class Fabric {
 public:
  /// With two lanes, one task keeps the link busy while the other waits or computes.
  static constexpr int lanes = 2;

  virtual ~Fabric() = default;

  /// Returns the number of ranks.
  virtual int size() const = 0;
  /// Sums `values` over all ranks, in place and to the same bits on each. Unlike a task, the sum does not run
  /// in the background: it takes effect in order with the device's work.
  virtual void sum_in_order(double* values, std::size_t count) = 0;

  /// Returns whether the library behind Task::sum() is topology-aware.
  virtual bool knows_topology() const = 0;
  /// Call this before a group's first use, while no task runs. It is collective over the group's members.
  virtual void prepare_group(const RankGroup& group) = 0;

  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  /// Copies between host and device after the work issued to the device so far, and blocks until done.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Runs what `describe` queues in the background, once the work issued to the device so far has finished.
  virtual void start(TaskLabel label, const std::function<void(Task&)>& describe) = 0;
  /// Returns whether the oldest task not yet waited for has finished.
  virtual bool is_ready() = 0;
  /// Work issued to the device from now on comes after the oldest task not yet waited for.
  virtual void wait() = 0;

  /// Turns timing on or off for the tasks that start from now on.
  virtual void keep_spans(bool keep) = 0;
  /// Returns and clears the recorded spans. All tasks must have been waited for.
  virtual std::vector<TaskSpan> take_spans() = 0;
};

}  // namespace trainer::comm

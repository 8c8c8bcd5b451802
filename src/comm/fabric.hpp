// The seam between ranks' devices: MPI for CPUs, NCCL for GPUs. Every kind of reduction is written once, as
// a task of these operations. Pointers are to the device's memory, and all ranks start the same tasks.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "backend/backend.hpp"
#include "comm/kernels.hpp"
#include "comm/topology.hpp"

namespace trainer::comm {

using Kernel = std::variant<FindPeaks, Pack, Unpack, Add, FindDots, AddDots, Merge>;

/// The operations of one task. They are only queued, and take effect one after another.
class Task {
 public:
  virtual ~Task() = default;

  /// Below Fabric::lanes. Tasks of one lane never overlap, so they can share scratch memory.
  virtual int lane() const = 0;

  virtual void compute(const Kernel& kernel) = 0;

  // The library's own allreduce over all ranks, in place. `scratch` has room for the values; NCCL needs none.
  virtual void sum(Values values, void* scratch) = 0;
  virtual void maximum(std::uint32_t* values, std::size_t count) = 0;

  /// Sends each other member its share. Their terms of this rank's share arrive in `inbox`, back to back.
  virtual void scatter(const RankGroup& team, Values values, void* inbox) = 0;
  /// Sends this rank's share to the other members, and receives theirs.
  virtual void gather(const RankGroup& team, Values values) = 0;
  /// With one rank, which does the reverse. Either count may be 0.
  virtual void swap(int peer, Values out, Values in) = 0;
};

/// What a timeline shows of a task.
struct TaskLabel {
  const char* name = "";  ///< A literal
  int bucket = -1;
  std::size_t bytes = 0;
};

struct TaskSpan {
  TaskLabel label;
  int lane = 0;
  std::chrono::steady_clock::time_point begin, end;
};

/// As a NormGroup it spans all ranks.
class Fabric : public NormGroup {
 public:
  /// While one task waits for an answer or does its arithmetic, another keeps the link busy.
  static constexpr int lanes = 2;

  /// Whether Task::sum() itself makes good use of the nodes' links.
  virtual bool knows_topology() const = 0;
  /// Collective over its members, while no task runs. A team needs it before its first use.
  virtual void assemble(const RankGroup& team) = 0;

  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  /// Between host and device, after the work issued to the device so far. Blocks.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Runs what `describe` queues in the background, once the work issued to the device so far has finished.
  virtual void start(TaskLabel label, const std::function<void(Task&)>& describe) = 0;
  /// Whether wait() would hold nothing up.
  virtual bool is_ready() = 0;
  /// Work issued to the device from now on comes after the oldest task not yet waited for.
  virtual void wait() = 0;

  /// Whether tasks that start from now on are timed.
  virtual void keep_spans(bool keep) = 0;
  /// Once all tasks have been waited for.
  virtual std::vector<TaskSpan> take_spans() = 0;
};

}  // namespace trainer::comm

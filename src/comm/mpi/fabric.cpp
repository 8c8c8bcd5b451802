// A task becomes a list of operations for the progress thread, which also runs the task's kernels.
#include "comm/mpi/fabric.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <new>
#include <utility>

#include "launch/mpi_check.hpp"

namespace trainer::comm {
namespace {

using Clock = std::chrono::steady_clock;
using Operation = ProgressThread::Operation;

/// MPI has no 16-bit float type. The MPI element is therefore a block of them, which this operation sums.
template <DataType Type>
void add_blocks(void* from, void* to, int* blocks, MPI_Datatype* /*datatype*/) {
  run_on_host(AddTerms{{to, *blocks * Parameter::alignment, Type}, from, 1});
}

/// The fabric's MPI objects. Make and free them on the progress thread.
class MpiHandles {
 public:
  using Lanes = std::array<MPI_Comm, Fabric::lanes>;

  void create() {
    for (MPI_Comm& lane : world_) check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &lane));
    check_mpi(MPI_Type_contiguous(Parameter::alignment, MPI_UINT16_T, &block_type_));
    check_mpi(MPI_Type_commit(&block_type_));
    check_mpi(MPI_Op_create(add_blocks<DataType::fp16>, 1, &add_fp16_));
    check_mpi(MPI_Op_create(add_blocks<DataType::bf16>, 1, &add_bf16_));
  }

  /// Only the members take part, so its cost does not grow with the job.
  void create(const RankGroup& group) {
    if (groups_.contains(group.members)) return;
    MPI_Group everyone = MPI_GROUP_NULL, members = MPI_GROUP_NULL;
    // The group must come from the communicator that is being split, or MPICH 4.0 crashes.
    check_mpi(MPI_Comm_group(world_[0], &everyone));
    check_mpi(MPI_Group_incl(everyone, group.size(), group.members.data(), &members));
    for (MPI_Comm& lane : groups_[group.members]) {
      check_mpi(MPI_Comm_create_group(world_[0], members, 0, &lane));
      check_mpi(MPI_Comm_set_errhandler(lane, MPI_ERRORS_RETURN));
    }
    for (MPI_Group* group : {&members, &everyone}) check_mpi(MPI_Group_free(group));
  }

  void free() {
    for (auto& group : groups_) {
      for (MPI_Comm& lane : group.second) check_mpi(MPI_Comm_free(&lane));
    }
    for (MPI_Comm& lane : world_) check_mpi(MPI_Comm_free(&lane));
    check_mpi(MPI_Type_free(&block_type_));
    for (MPI_Op* operation : {&add_fp16_, &add_bf16_}) check_mpi(MPI_Op_free(operation));
  }

  MPI_Comm world(int lane) const { return world_[lane]; }
  MPI_Comm group(const RankGroup& group, int lane) const { return groups_.at(group.members)[lane]; }
  MPI_Datatype block_type() const { return block_type_; }
  MPI_Op add(DataType type) const { return type == DataType::fp16 ? add_fp16_ : add_bf16_; }

 private:
  Lanes world_{};
  std::map<std::vector<int>, Lanes> groups_;
  MPI_Datatype block_type_ = MPI_DATATYPE_NULL;
  MPI_Op add_fp16_ = MPI_OP_NULL;
  MPI_Op add_bf16_ = MPI_OP_NULL;
};

MPI_Datatype datatype_of(DeviceSpan values) {
  return values.type == DataType::fp32 ? MPI_FLOAT : MPI_UINT16_T;
}

/// The counts and displacements of a collective, by member.
struct CountsAndOffsets {
  void add(Range range) {
    counts.push_back(static_cast<int>(range.size));
    offsets.push_back(static_cast<int>(range.offset));
  }

  std::vector<int> counts, offsets;
};

class MpiTask final : public Task {
 public:
  MpiTask(const MpiHandles& handles, int lane)
      : handles_(handles), lane_(lane), world_(handles.world(lane)) {}

  int lane() const override { return lane_; }

  void compute(const Kernel& kernel) override {
    call([kernel] { run_on_host(kernel); });
  }

  /// Sums out of place, from a copy. For an in-place sum, Open MPI uses a binomial tree, which sends whole
  /// buckets up and down. For a large out-of-place sum it uses Rabenseifner's algorithm, which sends only
  /// shards.
  void sum(DeviceSpan values, void* scratch) override {
    if (values.count == 0) return;
    call([=] { std::memcpy(scratch, values.data, values.bytes()); });
    const bool is_native = values.type == DataType::fp32;
    allreduce(scratch, values.data, is_native ? values.count : values.count / Parameter::alignment,
              is_native ? MPI_FLOAT : handles_.block_type(), is_native ? MPI_SUM : handles_.add(values.type));
  }

  void maximum(std::uint32_t* values, std::size_t count) override {
    allreduce(MPI_IN_PLACE, values, count, MPI_UINT32_T, MPI_MAX);
  }

  /// This avoids MPI_Ireduce_scatter, which in Open MPI sums everything on one rank and scatters from there.
  void scatter(const RankGroup& group, DeviceSpan values, void* recv_buffer) override {
    const std::size_t own = group.own_shard(values.count).size;
    CountsAndOffsets out, in;
    for (int member = 0; member < group.size(); ++member) {
      const bool is_self = member == group.self;
      out.add(is_self ? Range{} : group.shard(member, values.count));
      in.add(is_self ? Range{} : Range{group.slot_of(member) * own, own});
    }
    all_to_all(group, values, out, recv_buffer, in);
  }

  /// This avoids MPI_Iallgatherv, which in Open MPI receives before it sends. See send_receive().
  void gather(const RankGroup& group, DeviceSpan values) override {
    const Range own = group.own_shard(values.count);
    // MPI rejects send and receive buffers at the same address, even if the ranges used are disjoint.
    const std::size_t first = own.offset == 0 ? own.size : 0;
    CountsAndOffsets out, in;
    for (int member = 0; member < group.size(); ++member) {
      const Range shard = group.shard(member, values.count);
      out.add(member == group.self ? Range{} : Range{0, own.size});
      in.add(member == group.self || shard.size == 0 ? Range{} : Range{shard.offset - first, shard.size});
    }
    all_to_all(group, values.part(own.size > 0 ? own : Range{values.count, 0}), out,
               values.part({first, 0}).data, in);
  }

  /// Posts the send first. Otherwise, over TCP, the peer would get clear-to-send before it sees this rank's
  /// request to send. Its reply would queue behind its data, and the two directions would take turns.
  void send_receive(int peer, DeviceSpan out, DeviceSpan in) override {
    operations_.emplace_back([=, world = world_](MPI_Request* requests) {
      check_mpi(
          MPI_Isend(out.data, static_cast<int>(out.count), datatype_of(out), peer, 0, world, &requests[0]));
      return MPI_Irecv(in.data, static_cast<int>(in.count), datatype_of(in), peer, 0, world, &requests[1]);
    });
  }

  template <typename Work>
  void call(Work work) {
    operations_.emplace_back([work](MPI_Request* /*requests*/) {
      work();
      return MPI_SUCCESS;
    });
  }

  std::vector<Operation> take_operations() { return std::move(operations_); }

 private:
  void all_to_all(const RankGroup& group, DeviceSpan from, const CountsAndOffsets& out, void* to,
                  const CountsAndOffsets& in) {
    operations_.emplace_back([=, members = handles_.group(group, lane_)](MPI_Request* request) {
      return MPI_Ialltoallv(from.data, out.counts.data(), out.offsets.data(), datatype_of(from), to,
                            in.counts.data(), in.offsets.data(), datatype_of(from), members, request);
    });
  }

  void allreduce(const void* from, void* to, std::size_t count, MPI_Datatype datatype, MPI_Op operation) {
    operations_.emplace_back([=, world = world_](MPI_Request* request) {
      return MPI_Iallreduce(from, to, static_cast<int>(count), datatype, operation, world, request);
    });
  }

  const MpiHandles& handles_;
  int lane_;
  MPI_Comm world_;
  std::vector<Operation> operations_;
};

class MpiFabric final : public Fabric {
 public:
  MpiFabric(ProgressThread& progress, int ranks) : progress_(progress), ranks_(ranks) {
    call([&] { handles_.create(); });
  }
  MpiFabric(const MpiFabric&) = delete;
  MpiFabric& operator=(const MpiFabric&) = delete;

  ~MpiFabric() override {
    // After a failure the job is about to end, and the other ranks may not get here.
    if (std::uncaught_exceptions() > 0) return;
    try {
      call([&] { handles_.free(); });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next operation throws it again
    }
  }

  int size() const override { return ranks_; }
  void sum_in_order(double* values, std::size_t count) override {
    progress_.run([=](MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count), MPI_DOUBLE, MPI_SUM,
                            MPI_COMM_WORLD, request);
    });
  }

  bool knows_topology() const override { return false; }
  void prepare_group(const RankGroup& group) override {
    call([&] { handles_.create(group); });
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    // This is only a hint. The kernel pins pages to copy them between ranks, which is cheaper for huge pages.
    static_cast<void>(madvise(memory, bytes, MADV_HUGEPAGE));
    return {memory, [bytes](void* pages) { static_cast<void>(munmap(pages, bytes)); }};
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

  void start(TaskLabel label, const std::function<void(Task&)>& describe) override {
    MpiTask task(handles_, std::exchange(next_lane_, (next_lane_ + 1) % lanes));
    TaskSpan* const span = records_spans_ ? &spans_.emplace_back(TaskSpan{label, task.lane()}) : nullptr;
    if (span != nullptr) task.call([span] { span->begin = Clock::now(); });
    describe(task);
    if (span != nullptr) task.call([span] { span->end = Clock::now(); });
    tickets_.push_back(progress_.post(task.lane(), task.take_operations()));
  }

  bool is_ready() override { return progress_.is_done(tickets_.at(0)); }
  void wait() override {
    progress_.wait(tickets_.at(0));
    tickets_.pop_front();
  }

  void keep_spans(bool keep) override { records_spans_ = keep; }
  std::vector<TaskSpan> take_spans() override {
    const std::deque<TaskSpan> spans = std::exchange(spans_, {});
    return {spans.begin(), spans.end()};
  }

 private:
  void call(const std::function<void()>& work) {
    progress_.run([&](MPI_Request* /*requests*/) {
      work();
      return MPI_SUCCESS;
    });
  }

  ProgressThread& progress_;
  int ranks_;
  MpiHandles handles_;
  int next_lane_ = 0;
  std::deque<ProgressThread::Ticket> tickets_;
  bool records_spans_ = false;
  std::deque<TaskSpan> spans_;  ///< The progress thread writes to these, so they must not move.
};

}  // namespace

std::unique_ptr<Fabric> make_mpi_fabric(ProgressThread& progress, int ranks) {
  return std::make_unique<MpiFabric>(progress, ranks);
}

}  // namespace trainer::comm

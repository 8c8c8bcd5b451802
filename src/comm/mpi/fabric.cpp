// Tasks as lists of operations for the progress thread, which also does their arithmetic.
#include "comm/mpi/fabric.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <new>
#include <utility>

#include "comm/mpi/kernels.hpp"
#include "launch/mpi_check.hpp"

namespace trainer::comm {
namespace {

using Clock = std::chrono::steady_clock;
using Operation = ProgressThread::Operation;

/// MPI has no 16-bit floats. Its element is therefore a whole group of them, and our kernel sums those.
template <Number Type>
void add_groups(void* from, void* to, int* groups, MPI_Datatype* /*datatype*/) {
  run_on_host(Add{{to, *groups * Parameter::alignment, Type}, from, 1});
}

/// The fabric's MPI objects. Make and free them on the progress thread.
class Handles {
 public:
  using Lanes = std::array<MPI_Comm, Fabric::lanes>;

  void create() {
    for (MPI_Comm& lane : world_) check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &lane));
    check_mpi(MPI_Type_contiguous(Parameter::alignment, MPI_UINT16_T, &group_));
    check_mpi(MPI_Type_commit(&group_));
    check_mpi(MPI_Op_create(add_groups<Number::fp16>, 1, &add_fp16_));
    check_mpi(MPI_Op_create(add_groups<Number::bf16>, 1, &add_bf16_));
  }

  /// Only the members take part, so its cost does not grow with the job.
  void create(const RankGroup& team) {
    if (teams_.contains(team.members)) return;
    MPI_Group everyone = MPI_GROUP_NULL, members = MPI_GROUP_NULL;
    // From the very communicator that is divided, or MPICH 4.0 crashes.
    check_mpi(MPI_Comm_group(world_[0], &everyone));
    check_mpi(MPI_Group_incl(everyone, team.size(), team.members.data(), &members));
    for (MPI_Comm& lane : teams_[team.members]) {
      check_mpi(MPI_Comm_create_group(world_[0], members, 0, &lane));
      check_mpi(MPI_Comm_set_errhandler(lane, MPI_ERRORS_RETURN));
    }
    for (MPI_Group* group : {&members, &everyone}) check_mpi(MPI_Group_free(group));
  }

  void free() {
    for (auto& team : teams_) {
      for (MPI_Comm& lane : team.second) check_mpi(MPI_Comm_free(&lane));
    }
    for (MPI_Comm& lane : world_) check_mpi(MPI_Comm_free(&lane));
    check_mpi(MPI_Type_free(&group_));
    for (MPI_Op* operation : {&add_fp16_, &add_bf16_}) check_mpi(MPI_Op_free(operation));
  }

  MPI_Comm world(int lane) const { return world_[lane]; }
  MPI_Comm team(const RankGroup& team, int lane) const { return teams_.at(team.members)[lane]; }
  MPI_Datatype group() const { return group_; }
  MPI_Op add(Number type) const { return type == Number::fp16 ? add_fp16_ : add_bf16_; }

 private:
  Lanes world_{};
  std::map<std::vector<int>, Lanes> teams_;
  MPI_Datatype group_ = MPI_DATATYPE_NULL;
  MPI_Op add_fp16_ = MPI_OP_NULL;
  MPI_Op add_bf16_ = MPI_OP_NULL;
};

MPI_Datatype datatype_of(Values values) { return values.type == Number::fp32 ? MPI_FLOAT : MPI_UINT16_T; }

/// The counts and displacements of a collective, by member.
struct Portions {
  void add(Range range) {
    counts.push_back(static_cast<int>(range.size));
    offsets.push_back(static_cast<int>(range.offset));
  }

  std::vector<int> counts, offsets;
};

class MpiTask final : public Task {
 public:
  MpiTask(const Handles& handles, int lane) : handles_(handles), lane_(lane), world_(handles.world(lane)) {}

  int lane() const override { return lane_; }

  void compute(const Kernel& kernel) override {
    call([kernel] { run_on_host(kernel); });
  }

  /// From a copy. Open MPI sums in place along a binomial tree, which sends whole buckets up and down; out of
  /// place it takes Rabenseifner's algorithm for large sums, which sends each rank's share only.
  void sum(Values values, void* scratch) override {
    if (values.count == 0) return;
    call([=] { std::memcpy(scratch, values.data, values.bytes()); });
    const bool is_native = values.type == Number::fp32;
    allreduce(scratch, values.data, is_native ? values.count : values.count / Parameter::alignment,
              is_native ? MPI_FLOAT : handles_.group(), is_native ? MPI_SUM : handles_.add(values.type));
  }

  void maximum(std::uint32_t* values, std::size_t count) override {
    allreduce(MPI_IN_PLACE, values, count, MPI_UINT32_T, MPI_MAX);
  }

  /// Not MPI_Ireduce_scatter, which in Open MPI sums everything on one rank and scatters from there.
  void scatter(const RankGroup& team, Values values, void* inbox) override {
    const std::size_t own = team.own_share(values.count).size;
    Portions out, in;
    for (int member = 0; member < team.size(); ++member) {
      const bool is_self = member == team.self;
      out.add(is_self ? Range{} : team.share(member, values.count));
      in.add(is_self ? Range{} : Range{team.slot_of(member) * own, own});
    }
    trade(team, values, out, inbox, in);
  }

  /// Not MPI_Iallgatherv, which in Open MPI receives before it sends: see swap().
  void gather(const RankGroup& team, Values values) override {
    const Range own = team.own_share(values.count);
    // MPI refuses two buffers at one address, even where their portions lie apart.
    const std::size_t first = own.offset == 0 ? own.size : 0;
    Portions out, in;
    for (int member = 0; member < team.size(); ++member) {
      const Range share = team.share(member, values.count);
      out.add(member == team.self ? Range{} : Range{0, own.size});
      in.add(member == team.self || share.size == 0 ? Range{} : Range{share.offset - first, share.size});
    }
    trade(team, values.part(own.size > 0 ? own : Range{values.count, 0}), out, values.part({first, 0}).data,
          in);
  }

  /// Sends first. Over TCP the peer would otherwise get leave to send before it has been asked for the same,
  /// its answer would queue behind its data, and the two directions would take turns.
  void swap(int peer, Values out, Values in) override {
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
  void trade(const RankGroup& team, Values from, const Portions& out, void* to, const Portions& in) {
    operations_.emplace_back([=, members = handles_.team(team, lane_)](MPI_Request* request) {
      return MPI_Ialltoallv(from.data, out.counts.data(), out.offsets.data(), datatype_of(from), to,
                            in.counts.data(), in.offsets.data(), datatype_of(from), members, request);
    });
  }

  void allreduce(const void* from, void* to, std::size_t count, MPI_Datatype datatype, MPI_Op operation) {
    operations_.emplace_back([=, world = world_](MPI_Request* request) {
      return MPI_Iallreduce(from, to, static_cast<int>(count), datatype, operation, world, request);
    });
  }

  const Handles& handles_;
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
  void sum(double* values, std::size_t count) override {
    progress_.run([=](MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count), MPI_DOUBLE, MPI_SUM,
                            MPI_COMM_WORLD, request);
    });
  }

  bool knows_topology() const override { return false; }
  void assemble(const RankGroup& team) override {
    call([&] { handles_.create(team); });
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    // Only a hint. The kernel pins pages to copy them between ranks, which costs less for huge ones.
    static_cast<void>(madvise(memory, bytes, MADV_HUGEPAGE));
    return {memory, [bytes](void* pages) { static_cast<void>(munmap(pages, bytes)); }};
  }
  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

  void start(TaskLabel label, const std::function<void(Task&)>& describe) override {
    MpiTask task(handles_, std::exchange(next_lane_, (next_lane_ + 1) % lanes));
    TaskSpan* const span = keeps_spans_ ? &spans_.emplace_back(TaskSpan{label, task.lane()}) : nullptr;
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

  void keep_spans(bool keep) override { keeps_spans_ = keep; }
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
  Handles handles_;
  int next_lane_ = 0;
  std::deque<ProgressThread::Ticket> tickets_;
  bool keeps_spans_ = false;
  std::deque<TaskSpan> spans_;  ///< The progress thread fills in their times, so they must not move
};

}  // namespace

std::unique_ptr<Fabric> make_mpi_fabric(ProgressThread& progress, int ranks) {
  return std::make_unique<MpiFabric>(progress, ranks);
}

}  // namespace trainer::comm

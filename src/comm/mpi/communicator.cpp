#include "comm/communicator.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "comm/mpi/fabric.hpp"
#include "comm/mpi/progress_thread.hpp"
#include "launch/mpi_check.hpp"
#include "launch/signals.hpp"

namespace trainer {
namespace {

ProgressThread::Operation allreduce(std::span<double> values, MPI_Op operation) {
  return [=](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, operation,
                          MPI_COMM_WORLD, request);
  };
}

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(const World& world) : world_(world), progress_(world) {}

  int rank() const override { return world_.identity().rank; }
  int size() const override { return world_.identity().size; }
  comm::Topology topology() const override { return {rank(), world_.node_leaders()}; }

  void broadcast(std::span<std::byte> bytes, int root) override {
    constexpr std::size_t largest_message = 1 << 30;  // MPI's counts are ints.
    while (!bytes.empty()) {
      const int count = static_cast<int>(std::min(bytes.size(), largest_message));
      progress_.run([&](MPI_Request* request) {
        return MPI_Ibcast(bytes.data(), count, MPI_BYTE, root, MPI_COMM_WORLD, request);
      });
      bytes = bytes.subspan(count);
    }
  }

  std::vector<std::string> gather(const std::string& text) override {
    const int length = static_cast<int>(text.size());
    std::vector<int> lengths(is_root() ? size() : 0);
    progress_.run([&](MPI_Request* request) {
      return MPI_Igather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, MPI_COMM_WORLD, request);
    });
    std::vector<int> offsets(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    std::string all(offsets.back(), '\0');
    progress_.run([&](MPI_Request* request) {
      return MPI_Igatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), offsets.data(), MPI_CHAR,
                          0, MPI_COMM_WORLD, request);
    });
    std::vector<std::string> texts(lengths.size());
    for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = all.substr(offsets[i], lengths[i]);
    return texts;
  }

  void minimum(std::span<double> values) override { progress_.run(allreduce(values, MPI_MIN)); }
  void start_sum(std::span<double> values) override {
    sum_ = progress_.post(ProgressThread::host_lane, {allreduce(values, MPI_SUM)});
  }
  void wait_for_sum() override { progress_.wait(sum_); }

  std::unique_ptr<comm::Fabric> make_fabric() override { return comm::make_mpi_fabric(progress_, size()); }

  bool is_waiting() const override { return progress_.is_awaited(); }
  std::optional<int> silent_neighbor(double patience_seconds) override {
    return progress_.silent_neighbor(patience_seconds);
  }

  [[noreturn]] void abort(ExitCode code) override {
    const Deadline deadline(Deadline::Waiting::for_mpi_to_abort);
    static_cast<void>(MPI_Abort(MPI_COMM_WORLD, static_cast<int>(code)));
    std::_Exit(static_cast<int>(code));
  }

 private:
  const World& world_;
  ProgressThread progress_;
  ProgressThread::Ticket sum_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const World& world) {
  return std::make_unique<MpiCommunicator>(world);
}

}  // namespace trainer

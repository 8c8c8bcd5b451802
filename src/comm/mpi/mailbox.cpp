#include "comm/mailbox.hpp"

#include <array>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "launch/mpi_check.hpp"
#include "support/clock.hpp"

namespace trainer {
namespace {

/// The tags below this belong to the heartbeat.
constexpr int first_mailbox_tag = 16;

class MpiMailbox final : public Mailbox {
 public:
  void send(int rank, int tag, std::string bytes) override {
    Transfer& transfer = sends_.emplace_back(Transfer{{rank, std::move(bytes)}});
    const std::string& text = transfer.message.bytes;
    // A rank that cannot be reached is left to be missed by whoever waits for its answer.
    if (MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_BYTE, rank, first_mailbox_tag + tag,
                  MPI_COMM_WORLD, &transfer.request) != MPI_SUCCESS) {
      sends_.pop_back();
    }
  }

  std::optional<Message> poll(int tag) override {
    sends_.remove_if(is_over);
    begin_receive(tag);
    for (auto transfer = receives_.begin(); transfer != receives_.end(); ++transfer) {
      if (transfer->tag != tag || !is_over(*transfer)) continue;
      Transfer done = std::move(*transfer);
      receives_.erase(transfer);
      return done.has_failed ? std::nullopt : std::optional(std::move(done.message));
    }
    return std::nullopt;
  }

  bool flush(double seconds) override {
    for (const Stopwatch clock; !sends_.empty() && clock.seconds() < seconds; std::this_thread::yield())
      sends_.remove_if(is_over);
    return sends_.empty();
  }

  bool swap(int partner, int tag, const std::shared_ptr<SwapBuffers>& buffers, double seconds) override {
    const int size = static_cast<int>(buffers->outgoing.size());
    std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    std::array<MPI_Status, 2> statuses{};
    int status = MPI_Irecv(buffers->incoming.data(), size, MPI_BYTE, partner, first_mailbox_tag + tag,
                           MPI_COMM_WORLD, &requests[0]);
    if (status == MPI_SUCCESS) {
      status = MPI_Isend(buffers->outgoing.data(), size, MPI_BYTE, partner, first_mailbox_tag + tag,
                         MPI_COMM_WORLD, &requests[1]);
    }
    for (const Stopwatch clock; status == MPI_SUCCESS && clock.seconds() < seconds;
         std::this_thread::yield()) {
      int done = 0;
      status = MPI_Testall(requests.size(), requests.data(), &done, statuses.data());
      if (status == MPI_SUCCESS && done != 0) return true;
    }
    abandoned_.push_back(buffers);
    return false;
  }

 private:
  struct Transfer {
    Message message;
    int tag = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    bool has_failed = false;
  };

  static bool is_over(Transfer& transfer) {
    int done = 0;
    transfer.has_failed = MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    return transfer.has_failed || done != 0;
  }

  /// Even an announced message is not waited for, since its sender may hang before the last byte.
  void begin_receive(int tag) {
    int arrived = 0, size = 0;
    MPI_Status status{};
    MPI_Message handle = MPI_MESSAGE_NULL;
    check_mpi(
        MPI_Improbe(MPI_ANY_SOURCE, first_mailbox_tag + tag, MPI_COMM_WORLD, &arrived, &handle, &status));
    if (arrived == 0) return;
    check_mpi(MPI_Get_count(&status, MPI_BYTE, &size));
    Transfer& transfer = receives_.emplace_back(Transfer{{status.MPI_SOURCE, std::string(size, '\0')}, tag});
    check_mpi(MPI_Imrecv(transfer.message.bytes.data(), size, MPI_BYTE, &handle, &transfer.request));
  }

  // A list never moves the bytes that MPI has been given.
  std::list<Transfer> sends_, receives_;
  std::vector<std::shared_ptr<SwapBuffers>> abandoned_;
};

}  // namespace

std::unique_ptr<Mailbox> make_mpi_mailbox() { return std::make_unique<MpiMailbox>(); }

}  // namespace trainer

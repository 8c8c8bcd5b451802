// Messages between pairs of ranks. No call waits without a limit, so the ranks can go on when one of them
// hangs.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace trainer {

class Mailbox {
 public:
  struct Message {
    int sender = 0;
    std::string bytes;
  };

  /// Both ranks of a swap have buffers of the same size.
  struct SwapBuffers {
    std::string outgoing;
    std::string incoming;
  };

  virtual ~Mailbox() = default;

  /// Returns at once. The message travels during later calls. Tags count from 0, up to 30,000.
  virtual void send(int rank, int tag, std::string bytes) = 0;
  /// Returns a message with this tag, if one has arrived whole.
  virtual std::optional<Message> poll(int tag) = 0;
  /// Waits until all that was sent has left, and returns false if that takes longer than `seconds`.
  virtual bool flush(double seconds) = 0;

  /// Sends and receives at full speed. Returns false if that fails or takes longer than `seconds`. The
  /// mailbox then keeps the buffers, since MPI may still use them, and the job can end only by an abort.
  virtual bool swap(int partner, int tag, const std::shared_ptr<SwapBuffers>& buffers, double seconds) = 0;
};

/// It calls MPI from the caller's thread, so the job's Communicator must be idle during its calls.
std::unique_ptr<Mailbox> make_mpi_mailbox();

}  // namespace trainer

// The seam between ranks' hosts. Every operation is collective, in the same order on all ranks, and is
// called from one thread unless it says otherwise.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "comm/fabric.hpp"
#include "support/error.hpp"

namespace trainer {

class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  bool is_root() const { return rank() == 0; }
  /// Not collective.
  virtual comm::Topology topology() const = 0;

  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
  /// Every rank's text, by rank, on rank 0; nothing on the others.
  virtual std::vector<std::string> gather(const std::string& text) = 0;
  virtual void minimum(std::span<double> values) = 0;

  /// Sums in place in the background. `values` is the communicator's until wait_for_sum() returns.
  virtual void start_sum(std::span<double> values) = 0;
  virtual void wait_for_sum() = 0;

  /// For buffers in host memory, or null for a job of one rank. It must not outlive the communicator.
  virtual std::unique_ptr<comm::Fabric> make_fabric() = 0;

  /// For a watchdog's thread: whether this rank is blocked in an operation, waiting for the others.
  virtual bool is_waiting() const = 0;
  /// For a watchdog's thread. A stalled rank keeps calling this, which tells the next rank that it is still
  /// alive. Returns the previous rank if that has not done the same for `patience_seconds`.
  virtual std::optional<int> silent_neighbor(double patience_seconds) = 0;

  /// Ends every rank. Not collective, and for any thread.
  [[noreturn]] virtual void abort(ExitCode code) = 0;
};

class World;

/// Over MPI. `world` must outlive it.
std::unique_ptr<Communicator> make_mpi_communicator(const World& world);
/// For a job of one rank.
std::unique_ptr<Communicator> make_single_communicator();

}  // namespace trainer

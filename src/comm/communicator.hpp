// The interface for communication between the ranks' hosts. Unless its comment says otherwise, an operation
// is collective, is called in the same order on all ranks, and is called from one thread.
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
  /// This call is not collective.
  virtual comm::Topology topology() const = 0;

  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
  /// Returns every rank's text in rank order on rank 0, and an empty list on the others.
  virtual std::vector<std::string> gather(const std::string& text) = 0;
  virtual void minimum(std::span<double> values) = 0;

  /// Starts an in-place sum in the background. Do not touch `values` until wait_for_sum() returns.
  virtual void start_sum(std::span<double> values) = 0;
  virtual void wait_for_sum() = 0;

  /// Returns a fabric for host memory, or null in a job of one rank. It must not outlive the communicator.
  virtual std::unique_ptr<comm::Fabric> make_fabric() = 0;

  /// Returns whether this rank is blocked waiting for the others. The watchdog's thread may call it.
  virtual bool is_waiting() const = 0;
  /// The watchdog's thread calls this repeatedly during a stall, which sends a heartbeat to the next rank.
  /// Returns the previous rank if no heartbeat has come from it for `patience_seconds`.
  virtual std::optional<int> silent_neighbor(double patience_seconds) = 0;

  /// Ends every rank. It is not collective, and any thread may call it.
  [[noreturn]] virtual void abort(ExitCode code) = 0;
};

class World;

/// `world` must outlive the communicator.
std::unique_ptr<Communicator> make_mpi_communicator(const World& world);
/// Returns a communicator for a job of one rank, which needs no MPI.
std::unique_ptr<Communicator> make_single_communicator();

}  // namespace trainer

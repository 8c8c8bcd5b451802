// This is the one place that knows which back ends there are.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "comm/job.hpp"
#include "comm/shared_muon.hpp"
#include "comm/sync/gradient_sync.hpp"
#include "comm/sync_batch_norm.hpp"
#include "config/config.hpp"
#include "config/options.hpp"
#include "engine/gpu/gpu.hpp"
#include "measure/recorder.hpp"

namespace trainer {

/// The CPUs or the GPU that a rank computes on.
class Device {
 public:
  virtual ~Device() = default;

  /// It is never `automatic`.
  virtual BackendKind kind() const = 0;
  /// Returns what a back end on this device would report, apart from its memory.
  virtual DeviceInfo info() const = 0;
  /// Returns the precision that --precision and --mixed-precision come to here.
  virtual Precision precision() const = 0;
  /// Returns the most that it can compute in that precision, if that is known. CPUs measure it.
  virtual std::optional<Peak> peak() const = 0;
  /// Returns what open() and the exchange of gradients would take of the host's memory.
  virtual std::size_t host_bytes(const Plan& plan) const = 0;
  /// Returns what the exchange of gradients would take of a GPU's memory.
  virtual std::size_t gpu_exchange_bytes(const Network& /*network*/) const { return 0; }

  /// This is not collective. If it takes long, it calls `on_progress` now and then.
  virtual std::unique_ptr<Backend> open(const Plan& plan, const std::function<void()>& on_progress) = 0;
  /// Returns what joins the ranks' devices, or null on one rank.
  virtual comm::Fabric* fabric() const = 0;
  /// Returns null on CPUs.
  virtual gpu::Gpu* gpu() { return nullptr; }
  /// Returns an empty text on CPUs.
  std::string gpu_uuid() { return gpu() != nullptr ? gpu()->identity().uuid : ""; }

  /// Makes batch norm share its statistics over the fabric, if there is one.
  void synchronize_batch_norm() {
    if (fabric() != nullptr) norm_group_.emplace(*fabric());
  }
  /// Returns the value for Plan::norm_group.
  NormGroup* norm_group() { return norm_group_ ? &*norm_group_ : nullptr; }

  /// Collective. Returns whether all nodes have the same processors, and as many ranks.
  bool are_nodes_alike(Communicator& ranks) const;
  /// Collective. Divides Muon's filters among the ranks, if there are several.
  void share_muon(Communicator& ranks);
  /// Returns the value for Plan::muon_group.
  MuonGroup* muon_group() { return muon_group_ ? &*muon_group_ : nullptr; }

  /// These say which faster paths this rank has given up, and why. The record keeps them.
  std::vector<std::string> notes;

 private:
  std::optional<comm::SyncBatchNorm> norm_group_;
  std::optional<comm::SharedMuon> muon_group_;
};

/// Collective. Throws SharedError if --backend or --precision cannot be had.
std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads);

/// Collective. Returns null unless the ranks of a node can sum and update in shared memory with this
/// exchange.
std::unique_ptr<comm::SharedNode> share_node(Device& device, Communicator& ranks, const Plan& plan,
                                             const comm::SyncOptions& sync, int threads);

/// Collective. Opens a GPU on every rank, or returns null on every rank if --backend comes to CPUs. Throws
/// SharedError if a GPU that was asked for or granted cannot be used, or would be shared.
std::unique_ptr<gpu::Gpu> open_gpu(const DeviceOptions& options, const Job& job);

/// Collective. A rank that waits for the others well past --stall-timeout ends its process.
std::unique_ptr<comm::Fabric> connect_gpus(gpu::Gpu& gpu, Communicator& ranks, double stall_timeout);

}  // namespace trainer

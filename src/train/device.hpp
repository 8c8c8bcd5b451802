// The one place that knows which back ends there are.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backend/backend.hpp"
#include "runtime/gpu/gpu.hpp"
#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// What a rank computes on.
class Device {
 public:
  explicit Device(const Config& config) : shares_statistics_(config.sync_batch_norm) {}
  virtual ~Device() = default;

  /// "cpu" or "cuda".
  virtual std::string backend_name() const = 0;
  /// What a back end on it would say of itself, apart from its memory.
  virtual DeviceInfo info() const = 0;
  /// What --precision and --mixed-precision come to here.
  virtual Precision precision() const = 0;
  /// What open() and the exchange of gradients would take of the host's memory.
  virtual std::size_t host_bytes(const Plan& plan) const = 0;
  /// What the exchange of gradients would take of a GPU's.
  virtual std::size_t gpu_exchange_bytes(const Network& /*network*/) const { return 0; }

  /// Not collective. If that takes long it calls `on_progress`, which may be empty, now and then.
  virtual std::unique_ptr<Backend> open(const Plan& plan, const std::function<void()>& on_progress) = 0;
  /// Joins the ranks' devices. Null on one rank.
  virtual comm::Fabric* fabric() const = 0;
  /// For Plan::norm_group. Null unless the run has --sync-batch-norm and more than one rank.
  NormGroup* norm_group() const { return shares_statistics_ ? fabric() : nullptr; }

  /// For checks. Null on CPUs.
  virtual gpu::Gpu* gpu() { return nullptr; }

 private:
  bool shares_statistics_;
};

/// Collective. Throws SharedError if --backend or --precision cannot be had.
std::unique_ptr<Device> choose_device(const Config& config, const Job& job, int threads);

}  // namespace trainer

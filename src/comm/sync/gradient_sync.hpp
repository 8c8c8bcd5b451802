// Takes a step's gradients to updated weights. The step tells it how far the passes have come, and it decides
// when each bucket is sent and applied.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "backend/parameters.hpp"
#include "backend/profiler.hpp"
#include "comm/communicator.hpp"
#include "comm/exchange.hpp"

namespace trainer::comm {

class PhaseListener {
 public:
  static constexpr int no_bucket = -1;

  virtual ~PhaseListener() = default;
  /// The time from here on belongs to `phase`. `bucket` is the one that the phase waits for or applies.
  virtual void enter(Phase phase, int bucket) = 0;
  void enter(Phase phase) { enter(phase, no_bucket); }
};

/// A step makes these calls in the order of their declaration, and all ranks make the same calls.
class GradientSync {
 public:
  virtual ~GradientSync() = default;

  /// Returns the factor that turns what is applied into one rank's gradients, on average.
  virtual float gradient_scale() const { return 1; }
  /// Returns the number of steps from one meeting of the ranks to the next.
  virtual int sync_period() const { return 1; }
  /// Returns the algorithm that sums over the ranks, or nothing on one rank.
  virtual std::optional<AllreduceAlgorithm> algorithm() const { return std::nullopt; }

  /// Without `rule` the gradients travel but no weight changes, which is how the autotuner times a step.
  virtual void begin_step(const std::optional<UpdateRule>& rule) = 0;
  /// Makes sure that the weights of the next layer are up to date.
  virtual void after_forward(int /*layer*/) {}
  /// Is called only for the step's last batch, whose gradients are final from `layer` on.
  virtual void after_backward(int layer) = 0;
  /// Applies all buckets that are left, apart from the late ones.
  virtual void finish_backward() = 0;
  /// Is called only when the ranks meet. It leaves them with the same training state.
  virtual void synchronize_replicas() {}
  /// Sends the late buckets, which travel during the next forward pass.
  virtual void end_step() {}
  /// Applies the late buckets now. The weights may be read or saved only after this.
  virtual void flush() {}
};

struct SyncOptions {
  ExchangeOptions exchange;
  /// If this is set, ranks train alone and average their training state after this many steps.
  std::optional<int> average_every;
  /// If this is positive, the state must have Buffer::outer_momentum.
  float outer_momentum = 0;
  bool sync_batch_norm = false;
  /// Clipping and Muon change no weight until all gradients have arrived.
  bool updates_at_once = false;
};

/// All of these must outlive the GradientSync.
struct SyncParts {
  const Network& network;
  const TrainingState& state;
  Parameters& parameters;
  Fabric* fabric;  ///< It is null on one rank.
  Communicator& ranks;
  PhaseListener& phases;
  SharedNode* node = nullptr;  ///< It is the Plan's node_group.
};

/// Every rank must call this.
std::unique_ptr<GradientSync> make_gradient_sync(const SyncParts& parts, const SyncOptions& options);

/// These return the size of the late buckets in fp32, and what a rank contributes to the sums of a mean step.
/// One rank gets what they would be on several.
std::size_t late_gradient_bytes(const SyncParts& parts, const SyncOptions& options);
double summed_bytes_per_step(const SyncParts& parts, const SyncOptions& options);

}  // namespace trainer::comm

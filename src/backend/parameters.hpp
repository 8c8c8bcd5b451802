#pragma once

#include "backend/update_rule.hpp"
#include "model/network.hpp"
#include "model/training_state.hpp"

namespace trainer {

/// The state of fp16's dynamic loss scaling, which checkpoints keep. Other precisions leave `scale` at 0.
struct LossScale {
  float scale = 0;
  int good_steps = 0;
  int skipped_steps = 0;
};

/// Holds a Plan's flat buffers on a device, and runs the optimiser on them.
class Parameters {
 public:
  virtual ~Parameters() = default;

  /// `range` covers whole layers. A step's ranges cover Network::trained() once, and then finish_update()
  /// follows. A range may be updated as soon as backward has passed it. Without loss scaling, clipping or
  /// Muon, the update and finish_update() may also wait until just before the next forward pass reaches the
  /// range. With loss scaling nothing changes before finish_update(), since one overflow anywhere skips the
  /// whole step. The same holds for clipping, which needs the norm of all gradients, and for Muon, which
  /// takes all filters at once.
  virtual void update(Range range, const UpdateRule& rule) = 0;
  virtual void finish_update(const UpdateRule& /*rule*/) {}
  /// Returns whether a step is faster with many small updates, each while its gradients are still in the
  /// cache.
  virtual bool prefers_early_updates() const { return true; }

  /// Copies Network::flat_size() floats from the host's memory.
  virtual void write(Buffer buffer, const float* values) = 0;
  /// Copies Network::flat_size() floats to the host's memory.
  virtual void read(Buffer buffer, float* values) = 0;

  virtual LossScale loss_scale() { return {}; }
  virtual void set_loss_scale(const LossScale& /*state*/) {}

  /// Returns a buffer's address on the device, for reducing it in place. The call may issue work that
  /// brings the buffer up to date, so repeat it after further passes, and make it before any wait for the
  /// device. Call rescale() after changing the weights through it.
  virtual float* data(Buffer buffer) = 0;
  float* gradients() { return data(Buffer::gradients); }
  /// Multiplies Network::trained() of the buffer by `factor`, and refreshes the back end's own copies of it.
  virtual void rescale(Buffer buffer, float factor) = 0;
  /// Exchanges the weights with their moving average, which the plan must have.
  virtual void swap_weights_and_average() = 0;
};

}  // namespace trainer

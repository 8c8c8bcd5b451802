#include "engine/step_tracer.hpp"

#include <array>

namespace trainer {

void StepTracer::begin_step() {
  if (timeline_ != nullptr) timeline_->begin_step();
}

void StepTracer::enter(Phase phase, int bucket) {
  static constexpr std::array<Activity, phase_count> activities{{
      {"the wait for data"},
      {"the forward pass"},
      {"the backward pass"},
      {"the gradient exchange", Activity::Kind::shared_work},
      {"the optimiser"},
      {"the work between steps"},
  }};
  profiler_.enter(phase);
  watchdog_.begin(activities.at(static_cast<std::size_t>(phase)));
  if (timeline_ != nullptr) timeline_->enter(phase, bucket);
}

void StepTracer::end_layer(int layer) {
  watchdog_.heartbeat();
  if (timeline_ != nullptr) timeline_->end_layer(layer);
}

void StepTracer::end_step() {
  if (timeline_ != nullptr) timeline_->end_step();
}

}  // namespace trainer

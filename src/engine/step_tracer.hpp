#pragma once

#include "engine/step.hpp"
#include "engine/watchdog.hpp"
#include "measure/timeline.hpp"

namespace trainer {

/// Passes a step's progress on to the profiler, the watchdog and the timeline.
class StepTracer final : public StepListener {
 public:
  /// All three must outlive the tracer. `timeline` may be null.
  StepTracer(Profiler& profiler, Watchdog& watchdog, Timeline* timeline)
      : profiler_(profiler), watchdog_(watchdog), timeline_(timeline) {}

  void begin_step() override;
  void enter(Phase phase, int bucket) override;
  void end_layer(int layer) override;
  void end_step() override;

 private:
  Profiler& profiler_;
  Watchdog& watchdog_;
  Timeline* timeline_;
};

}  // namespace trainer

#pragma once

#include "counter.hpp"
#include "model/precision.hpp"

namespace trainer::cpu {

/// One training step of ResNet50 with 200 classes, on a rank of a Genoa node.
struct CountedStep {
  int image_size = 224;
  int batch = 256;
  int threads = 48;
  Precision precision = Precision::fp32;
};

/// The two bounds on what the threads of one parallel region fetch for each other.
enum class Caches {
  pooled,    ///< The rank's last-level caches act as one.
  separate,  ///< Each is alone, and neighbouring tasks never share one.
};

/// Runs the CPU back end's own plans and loops on the stand-ins, with the update in the buckets of an
/// allreduce.
TrafficCounter::Totals count_step(const CountedStep& step, Caches caches);

}  // namespace trainer::cpu

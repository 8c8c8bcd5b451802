// The plain values that cross between the CUDA back end and programs built without CUDA's headers.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "backend/backend.hpp"
#include "support/error.hpp"

namespace trainer::cuda {

/// Kernels take this many channels at once, so convolutions must have a multiple of it.
inline constexpr int pack_width = 8;

struct GpuIdentity {
  int index = 0;  ///< Among those that the process sees
  std::string model;
  std::string uuid;    ///< The same in every process, as nvidia-smi -L shows it
  int capability = 0;  ///< 80 for sm_80
  int multiprocessors = 0;
  bool emulated = false;

  bool supports(Precision precision) const {
    return capability >= 80 || precision == Precision::fp32 || precision == Precision::fp16;
  }
  void require(Precision precision) const {
    if (supports(precision)) return;
    throw InputError("the " + model + " has no " + name_of(precision) +
                     ", which came with the A100; give --precision fp16 or fp32");
  }
};

/// How one of cuDNN's plans did against the host.
struct PlanCheck {
  std::string convolution;
  double error = 0;  ///< As a share of the tolerance

  bool passed() const { return error <= 1; }
};

struct BackendOptions {
  /// Chooses cuDNN's plans by timing them, nondeterministic ones too, so bits may differ from run to run.
  bool autotune = false;
  /// Gives each tensor an allocation of its own, where a memory checker can see an overrun.
  bool isolate_tensors = false;
  /// Of the GPU's memory, for what the caller allocates afterwards.
  std::size_t reserved_bytes = 0;
  /// Called after each convolution is planned, since all of them can take minutes. May be empty.
  std::function<void()> on_progress;
  /// Called for each plan that is tried. May be empty.
  std::function<void(const PlanCheck&)> on_plan_checked;
  /// For tests that compute no convolutions.
  bool accepts_wrong_plans = false;
  /// If set, every kernel is timed, and Backend::take_phase_seconds() passes each launch's seconds to it.
  std::function<void(const std::string& kernel, double seconds)> on_kernel_timed;
};

/// Of the two buffers that batches go through, in pinned host memory and again on the GPU.
inline std::size_t upload_bytes(const Plan& plan) {
  const std::size_t image = sizeof(Sample) + max_sample_bytes(plan.network.image().width);
  return 2 * image * std::max(plan.training_batch, plan.evaluation_batch);
}

}  // namespace trainer::cuda

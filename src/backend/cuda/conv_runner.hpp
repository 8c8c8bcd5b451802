#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cuda/conv_plan.hpp"
#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// Holds the chosen plan for each of a network's convolutions, and the workspace that they share.
class ConvRunner {
 public:
  /// Tries each plan on random data, so that one which cannot run or computes wrongly is passed over now
  /// instead of failing in a step. Takes the first that is right, or with BackendOptions::autotune the
  /// fastest of the first few.
  ConvRunner(const Device& device, const std::vector<Convolution>& convolutions,
             const BackendOptions& options);

  void run(const Convolution& convolution) const;

  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  const Device& device_;
  std::map<std::string, ConvPlan> plans_;  ///< The plans, by Convolution::description()
  std::size_t workspace_bytes_ = 0;
  DeviceArray<std::byte> workspace_;
};

}  // namespace trainer::cuda

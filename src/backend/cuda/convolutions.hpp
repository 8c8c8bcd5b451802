#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cuda/conv_plan.hpp"
#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// The chosen plan for each of a network's convolutions, and the workspace that they share.
class Convolutions {
 public:
  /// Tries each plan on random data, so one that cannot run or computes wrongly is passed over now and not
  /// met in a step. Takes the first that is right, or with BackendOptions::autotune the fastest of the first
  /// few.
  Convolutions(const Device& device, const std::vector<Convolution>& convolutions,
               const BackendOptions& options);

  void run(const Convolution& convolution) const;

  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  const Device& device_;
  std::map<std::string, ConvPlan> plans_;  ///< By description
  std::size_t workspace_bytes_ = 0;
  DeviceArray<std::byte> workspace_;
};

}  // namespace trainer::cuda

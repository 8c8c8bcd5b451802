#pragma once

#include <map>
#include <string>

#include "backend/cuda/cudnn.hpp"
#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/options.hpp"
#include "backend/cuda/runtime.hpp"

namespace trainer::cuda {

/// How many GPUs this process sees, which may be none. Throws if the driver is missing or too old, or if
/// cuDNN does not go with the driver or the build.
int count_gpus();

/// One GPU, and the stream on which a back end computes. Use it from the thread that opened it.
class Device {
 public:
  explicit Device(int index);

  const GpuIdentity& identity() const { return identity_; }
  const Stream& stream() const { return stream_; }
  kernels::Queue queue() const { return {stream_.get(), identity_.multiprocessors}; }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }

  std::size_t free_bytes() const;
  /// Name to version.
  static std::map<std::string, std::string> libraries();

 private:
  GpuIdentity identity_;
  Stream stream_;
  CudnnHandle cudnn_;
};

}  // namespace trainer::cuda

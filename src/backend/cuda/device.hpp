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
/// Without opening it. Throws if cuDNN does not support it.
GpuIdentity describe_gpu(int index);

/// By the library's name.
using Versions = std::map<std::string, std::string>;

/// One GPU, and the stream on which a back end computes. Use it from the thread that opened it.
class Device {
 public:
  /// `libraries` are others that work with it, for the record.
  explicit Device(int index, Versions libraries = {});

  const GpuIdentity& identity() const { return identity_; }
  const Stream& stream() const { return stream_; }
  kernels::Queue queue() const { return {stream_.get(), identity_.multiprocessors}; }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }

  /// What any back end on it would say of itself, apart from its memory.
  DeviceInfo info() const;

  std::size_t free_bytes() const;

 private:
  GpuIdentity identity_;
  Versions libraries_;
  Stream stream_;
  CudnnHandle cudnn_;
};

}  // namespace trainer::cuda

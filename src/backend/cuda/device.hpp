#pragma once

#include <map>
#include <string>

#include "backend/cuda/cudnn.hpp"
#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/options.hpp"
#include "backend/cuda/runtime.hpp"

namespace trainer::cuda {

/// Returns how many GPUs this process sees, which may be none. Throws if the driver is missing or too old, or
/// if cuDNN does not match the driver or the build.
int count_gpus();
/// Describes a GPU without opening it. Throws if cuDNN does not support it.
GpuIdentity describe_gpu(int index);

/// Maps each library's name to its version.
using LibraryVersions = std::map<std::string, std::string>;

/// One GPU, and the stream on which a back end computes. Use it from the thread that opened it.
class Device {
 public:
  /// `libraries` lists other libraries that use this GPU, for the run record.
  explicit Device(int index, LibraryVersions libraries = {});

  const GpuIdentity& identity() const { return identity_; }
  const Stream& stream() const { return stream_; }
  kernels::Queue queue() const { return {stream_.get(), identity_.multiprocessors}; }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }

  /// Returns what a back end on this GPU reports, with `memory_bytes` left at 0.
  DeviceInfo info() const;

  std::size_t free_bytes() const;

 private:
  GpuIdentity identity_;
  LibraryVersions libraries_;
  Stream stream_;
  CudnnHandle cudnn_;
};

}  // namespace trainer::cuda

// The way in to the CUDA back end and NCCL. They are one shared library, which is loaded only when a GPU is
// wanted, so that a CPU run needs no driver and pays nothing for the gigabyte of code behind them.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.hpp"
#include "backend/cuda/options.hpp"
#include "comm/fabric.hpp"
#include "comm/nccl/group.hpp"

namespace trainer::gpu {

/// An open GPU. Use it from the thread that opened it, and keep it until all that it made is gone.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const cuda::GpuIdentity& identity() const = 0;
  /// What any back end on it would say of itself, apart from its memory.
  virtual DeviceInfo info() const = 0;
  virtual std::size_t free_bytes() const = 0;
  /// The most that make_backend() would take of free_bytes().
  virtual std::size_t bytes_needed(const Plan& plan) const = 0;
  /// Throws InputError if the GPU lacks the precision or the memory.
  virtual std::unique_ptr<Backend> make_backend(const Plan& plan, const cuda::BackendOptions& options) = 0;
  /// Collective. Its tasks are ordered with the work of this GPU's back ends.
  virtual std::unique_ptr<comm::Fabric> connect(const nccl::Group& group) = 0;
};

class Library {
 public:
  virtual ~Library() = default;

  /// How many GPUs this process sees. Throws if the driver or cuDNN will not do.
  virtual int count_gpus() = 0;
  virtual cuda::GpuIdentity describe(int index) = 0;
  virtual std::unique_ptr<Gpu> open(int index) = 0;
  virtual std::string new_group_id() = 0;
  virtual std::string nccl_version() = 0;
};

/// Loads the library, which then stays. Throws if it was not built or cannot be loaded.
Library& load_library();

/// Whether the library was built, and against what. It is not loaded, so this works on a login node.
std::string describe_build();

}  // namespace trainer::gpu

/// All that the library exports.
extern "C" [[gnu::visibility("default")]] trainer::gpu::Library* trainer_gpu_library();

// This wraps the part of cuDNN's backend API that we use. It keeps to attributes that version 8.9 has.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <string>
#include <vector>

#include "backend/cuda/runtime.hpp"

namespace trainer::cuda {

/// Returns the status as text, with any detail that cuDNN has about its last failure.
std::string describe_status(cudnnStatus_t status);
/// Throws an Error unless the status is success. `action` completes "cuDNN could not ...".
void check(cudnnStatus_t status, const char* action);

using CudnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;
CudnnHandle make_cudnn_handle(const Stream& stream);

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }

  template <typename T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::initializer_list<T> values) {
    check(
        cudnnBackendSetAttribute(get(), name, type, values.size(), static_cast<const void*>(values.begin())),
        "set an attribute");
    return *this;
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::initializer_list<std::int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {other.get()});
  }

  cudnnStatus_t try_to_finalize() { return cudnnBackendFinalize(get()); }
  void finalize() { check(try_to_finalize(), "complete a descriptor"); }

  /// Reads an attribute that has up to `capacity` plain values.
  template <typename T>
  std::vector<T> values(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        std::size_t capacity = 1) const {
    std::vector<T> result(capacity);
    result.resize(read(name, type, capacity, result.data()));
    return result;
  }
  /// Reads an attribute that has up to `capacity` descriptors of the given type.
  std::vector<Descriptor> descriptors(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                      std::size_t capacity) const;
  std::size_t count_descriptors(cudnnBackendAttributeName_t name) const;

 private:
  /// Returns how many values it wrote.
  std::size_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::size_t capacity,
                   void* values) const;

  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> descriptor_;
};

}  // namespace trainer::cuda

#include "backend/cuda/cudnn.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace trainer::cuda {

std::string describe_status(cudnnStatus_t status) {
  std::string text = cudnnGetErrorString(status);
#if CUDNN_MAJOR >= 9
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  std::replace(detail.begin(), detail.end(), '\n', ' ');
  if (detail[0] != '\0') text += std::string(" (") + detail.data() + ")";
#endif
  return text;
}

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(std::string("cuDNN could not ") + action + ": " + describe_status(status) +
              "; see that LD_LIBRARY_PATH holds no parts of another cuDNN, and run with CUDNN_LOGLEVEL_DBG=2 "
              "CUDNN_LOGDEST_DBG=stderr to learn more");
}

CudnnHandle make_cudnn_handle(const Stream& stream) {
  cudnnHandle_t created = nullptr;
  check(cudnnCreate(&created), "start");
  CudnnHandle handle(created);
  check(cudnnSetStream(created, stream.get()), "take our stream");
  return handle;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "create a descriptor");
  descriptor_.reset(descriptor);
}

std::vector<Descriptor> Descriptor::descriptors(cudnnBackendAttributeName_t name,
                                                cudnnBackendDescriptorType_t type,
                                                std::size_t capacity) const {
  std::vector<Descriptor> result;
  if (capacity == 0) return result;
  std::vector<cudnnBackendDescriptor_t> handles(capacity);
  for (cudnnBackendDescriptor_t& handle : handles) handle = result.emplace_back(type).get();
  result.erase(result.begin() +
                   read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, static_cast<void*>(handles.data())),
               result.end());
  return result;
}

std::size_t Descriptor::count_descriptors(cudnnBackendAttributeName_t name) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
        "count an attribute");
  return count;
}

std::size_t Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                             std::size_t capacity, void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, capacity, &count, values), "read an attribute");
  return std::min<std::size_t>(count, capacity);
}

}  // namespace trainer::cuda

#pragma once

#include <array>

#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// Brings batches to the GPU as uint8, on a stream of its own and through two sets of buffers, so that one
/// batch travels while the one before it is trained on.
class Uploader {
 public:
  Uploader(const Device& device, const Plan& plan);

  /// The caller may reuse `batch` once this returns. Later work on the device's stream waits for the copy.
  void upload(const Batch& batch, int image_size);
  /// Turns the last upload into the network's input.
  void transform(const Tensor& input);
  /// Does the work of both for a batch that has its features, and waits for the device.
  void upload_features(const Batch& batch, const Tensor& features);
  /// Returns the device's copy of the targets of the last batch that was transformed.
  const Target* targets() const { return targets_.data(); }

 private:
  /// Each buffer holds a batch's Samples, followed at once by its pixels. Only pageable pixels are staged.
  struct UploadBuffer {
    PinnedArray<std::uint8_t> staged;
    DeviceArray<std::uint8_t> uploaded;
    Event consumed{Event::Purpose::host_wait};
  };

  const Device& device_;
  int capacity_;
  std::size_t max_pixel_bytes_;
  int classes_;
  Stream stream_;
  Event arrived_{Event::Purpose::host_wait};
  std::array<UploadBuffer, 2> buffers_;
  std::size_t current_ = 0;
  Batch uploaded_;  ///< The last batch, with the device's addresses
  DeviceArray<Target> targets_;
  DeviceArray<float> features_;  ///< It is empty unless the backbone is frozen.
};

}  // namespace trainer::cuda

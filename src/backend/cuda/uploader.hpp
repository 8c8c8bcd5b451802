#pragma once

#include <array>

#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// Brings batches to the GPU as uint8, on a stream of its own and through two sets of buffers, so that one
/// batch travels while the one before it is trained on.
class Uploader {
 public:
  Uploader(const Device& device, const Plan& plan);

  /// Has finished with the batch's memory when it returns. Later work on the device's stream waits for the
  /// copy.
  void upload(const Batch& batch);
  /// Turns the last upload into the network's input.
  void transform(const Tensor& input);
  /// Of the last batch that was transformed.
  const int* labels() const { return labels_.data(); }

 private:
  /// A batch's Samples, and straight after them its pixels.
  struct Slot {
    PinnedArray<std::uint8_t> staged;
    DeviceArray<std::uint8_t> uploaded;
    Event consumed{Event::Purpose::host_wait};
  };

  const Device& device_;
  int capacity_;
  std::size_t sample_bytes_;
  int classes_;
  Stream stream_;
  Event arrived_;
  std::array<Slot, 2> slots_;
  std::size_t current_ = 0;
  int images_ = 0;
  DeviceArray<int> labels_;
};

}  // namespace trainer::cuda

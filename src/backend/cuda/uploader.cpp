#include "backend/cuda/uploader.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace trainer::cuda {

Uploader::Uploader(const Device& device, const Plan& plan)
    : device_(device),
      capacity_(std::max(plan.training_batch, plan.evaluation_batch)),
      max_pixel_bytes_(batch_pixel_bytes(plan)),
      classes_(plan.network.head().classes()),
      targets_(capacity_),
      features_(plan.network.has_frozen_backbone() ? capacity_ * plan.network.head().input.shape.channels
                                                   : 0) {
  for (UploadBuffer& buffer : buffers_) {
    buffer.staged = PinnedArray<std::uint8_t>(upload_bytes(plan) / buffers_.size());
    buffer.uploaded = DeviceArray<std::uint8_t>(upload_bytes(plan) / buffers_.size());
  }
}

void Uploader::upload(const Batch& batch, int image_size) {
  if (batch.size < 1 || batch.size > capacity_)
    throw std::logic_error("a batch's size is not the planned one");
  current_ = 1 - current_;
  const UploadBuffer& buffer = buffers_[current_];
  const std::size_t table_bytes = batch.size * sizeof(Sample);
  const bool is_staged = batch.memory == PixelMemory::pageable,
             is_resident = batch.memory == PixelMemory::device;
  uploaded_ = batch;
  uploaded_.samples = reinterpret_cast<const Sample*>(buffer.uploaded.data());
  if (!is_resident) uploaded_.pixels = buffer.uploaded.data() + table_bytes;
  // This also keeps the host from running more than two batches ahead.
  buffer.consumed.synchronize();

  std::size_t pixel_bytes = 0;
  for (int i = 0; i < batch.size; ++i) {
    Sample sample = batch.samples[i];
    const std::size_t bytes = std::size_t{3} * sample.width * sample.height;
    if (is_staged) sample.offset = pixel_bytes;
    if (!is_resident) pixel_bytes = std::max(pixel_bytes, sample.offset + bytes);
    if (bytes > max_sample_bytes(image_size) || pixel_bytes > max_pixel_bytes_ ||
        !sample.target.is_within(classes_)) {
      throw std::logic_error("an image's size or label is outside the plan");
    }
    std::memcpy(buffer.staged.data() + i * sizeof(Sample), &sample, sizeof(Sample));
    if (is_staged)
      std::memcpy(buffer.staged.data() + table_bytes + sample.offset, batch.pixels + batch.samples[i].offset,
                  bytes);
  }
  const bool is_pinned = batch.memory == PixelMemory::pinned;
  stream_.copy(buffer.uploaded.data(), buffer.staged.data(), table_bytes + (is_staged ? pixel_bytes : 0));
  if (is_pinned) stream_.copy(buffer.uploaded.data() + table_bytes, batch.pixels, pixel_bytes);
  arrived_.record(stream_);
  device_.stream().wait_for(arrived_);
  // The caller's memory is in use until the copy ends. The GPU computes the batch before in the meantime.
  if (is_pinned) arrived_.synchronize();
}

void Uploader::upload_features(const Batch& batch, const Tensor& features) {
  std::vector<Target> targets(batch.size);
  std::transform(batch.samples, batch.samples + batch.size, targets.begin(),
                 [](const Sample& sample) { return sample.target; });
  const kernels::UnpaddedSize size{batch.size, features.shape.channels};
  device_.stream().copy(targets_.data(), targets.data(), targets.size());
  device_.stream().copy(features_.data(), batch.features, size.rows * size.channels);
  kernels::pack_tensor(device_.queue(), features_.data(), size, features);
  device_.stream().synchronize();
}

void Uploader::transform(const Tensor& input) {
  kernels::transform_input(device_.queue(), uploaded_, input, targets_.data());
  buffers_[current_].consumed.record(device_.stream());
}

}  // namespace trainer::cuda

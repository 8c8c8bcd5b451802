#include "backend/cuda/uploader.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace trainer::cuda {

Uploader::Uploader(const Device& device, const Plan& plan)
    : device_(device),
      capacity_(std::max(plan.training_batch, plan.evaluation_batch)),
      max_pixel_bytes_(batch_pixel_bytes(plan)),
      classes_(plan.network.head().classes()),
      targets_(capacity_) {
  for (UploadBuffer& buffer : buffers_) {
    buffer.staged = PinnedArray<std::uint8_t>(upload_bytes(plan) / buffers_.size());
    buffer.uploaded = DeviceArray<std::uint8_t>(upload_bytes(plan) / buffers_.size());
  }
}

void Uploader::upload(const Batch& batch, int image_size) {
  if (batch.size < 1 || batch.size > capacity_)
    throw std::logic_error("a batch's size is not the planned one");
  current_ = 1 - current_;
  images_ = batch.size;
  mix_ = batch.mix;
  preprocessing_ = batch.preprocessing;
  const UploadBuffer& buffer = buffers_[current_];
  // This also keeps the host from running more than two batches ahead.
  buffer.consumed.synchronize();

  const std::size_t table_bytes = batch.size * sizeof(Sample);
  std::size_t pixel_bytes = 0;
  for (int i = 0; i < batch.size; ++i) {
    Sample sample = batch.samples[i];
    const std::size_t bytes = std::size_t{3} * sample.width * sample.height;
    if (!batch.is_pinned) sample.offset = pixel_bytes;
    pixel_bytes = std::max(pixel_bytes, sample.offset + bytes);
    if (bytes > max_sample_bytes(image_size) || pixel_bytes > max_pixel_bytes_ ||
        !sample.target.is_within(classes_)) {
      throw std::logic_error("an image's size or label is outside the plan");
    }
    sample.offset += table_bytes;
    std::memcpy(buffer.staged.data() + i * sizeof(Sample), &sample, sizeof(Sample));
    if (!batch.is_pinned)
      std::memcpy(buffer.staged.data() + sample.offset, batch.pixels + batch.samples[i].offset, bytes);
  }
  stream_.copy(buffer.uploaded.data(), buffer.staged.data(),
               table_bytes + (batch.is_pinned ? 0 : pixel_bytes));
  if (batch.is_pinned) stream_.copy(buffer.uploaded.data() + table_bytes, batch.pixels, pixel_bytes);
  arrived_.record(stream_);
  device_.stream().wait_for(arrived_);
  // The caller's memory is in use until the copy ends. The GPU computes the batch before in the meantime.
  if (batch.is_pinned) arrived_.synchronize();
}

void Uploader::transform(const Tensor& input) {
  const UploadBuffer& buffer = buffers_[current_];
  const std::uint8_t* uploaded = buffer.uploaded.data();
  const Batch on_device{.pixels = uploaded,
                        .samples = reinterpret_cast<const Sample*>(uploaded),
                        .size = images_,
                        .mix = mix_,
                        .preprocessing = preprocessing_};
  kernels::transform_input(device_.queue(), on_device, input, targets_.data());
  buffer.consumed.record(device_.stream());
}

}  // namespace trainer::cuda

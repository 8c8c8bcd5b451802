#include "backend/cuda/uploader.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace trainer::cuda {

Uploader::Uploader(const Device& device, const Plan& plan)
    : device_(device),
      capacity_(std::max(plan.training_batch, plan.evaluation_batch)),
      sample_bytes_(max_sample_bytes(plan.network.image().width)),
      classes_(plan.network.head().classes()),
      labels_(capacity_) {
  for (Slot& slot : slots_) {
    slot.staged = PinnedArray<std::uint8_t>(upload_bytes(plan) / slots_.size());
    slot.uploaded = DeviceArray<std::uint8_t>(upload_bytes(plan) / slots_.size());
  }
}

void Uploader::upload(const Batch& batch) {
  if (batch.size < 1 || batch.size > capacity_)
    throw std::logic_error("a batch's size is not the planned one");
  current_ = 1 - current_;
  images_ = batch.size;
  const Slot& slot = slots_[current_];
  // This also keeps the host from running more than two batches ahead.
  slot.consumed.synchronize();

  std::size_t used = batch.size * sizeof(Sample);
  for (int i = 0; i < batch.size; ++i) {
    Sample sample = batch.samples[i];
    const std::size_t bytes = std::size_t{3} * sample.width * sample.height;
    if (bytes > sample_bytes_ || sample.label < 0 || sample.label >= classes_) {
      throw std::logic_error("an image's size or label is outside the plan");
    }
    std::memcpy(slot.staged.data() + used, batch.pixels + sample.offset, bytes);
    sample.offset = used;
    std::memcpy(slot.staged.data() + i * sizeof(Sample), &sample, sizeof(Sample));
    used += bytes;
  }
  stream_.copy(slot.uploaded.data(), slot.staged.data(), used);
  arrived_.record(stream_);
  device_.stream().wait_for(arrived_);
}

void Uploader::transform(const Tensor& input) {
  const Slot& slot = slots_[current_];
  const std::uint8_t* uploaded = slot.uploaded.data();
  kernels::transform_input(device_.queue(), uploaded, reinterpret_cast<const Sample*>(uploaded), images_,
                           input, labels_.data());
  slot.consumed.record(device_.stream());
}

}  // namespace trainer::cuda

#include "backend/cpu/layers/batch_norm.hpp"

#include <cmath>

namespace trainer::cpu {
namespace {

void store_or_add(float& target, double value, bool add) {
  target = static_cast<float>(add ? target + value : value);
}

}  // namespace

BatchNorm::BatchNorm(const ConvLayer& layer, long batch, NormGroup* group)
    : layer_(layer),
      group_(group),
      channels_(layer.output.shape.channels),
      pixels_(1.0 * batch * layer.output.shape.pixels() * (group != nullptr ? group->size() : 1)),
      sums_(2 * channels_),
      means_(channels_),
      gradient_sums_(channels_) {
  for (auto* factors : {&folded_scale_, &folded_shift_, &inverse_deviation_, &standardizing_shift_,
                        &intercept_, &slope_, &slope_shift_}) {
    factors->resize(padded(channels_));
  }
}

void BatchNorm::add_gradient_sums(const BatchNorm& later) {
  for (long c = 0; c < channels_; ++c) sums_[c] += later.gradient_sums_[c];
}

void BatchNorm::use_batch_statistics(FlatBuffers buffers, bool accumulate) {
  if (group_ != nullptr) group_->sum(sums_.data(), sums_.size());
  for (long c = 0; c < channels_; ++c) {
    const double mean = sums_[c] / pixels_;
    const double squared_deviations = std::max(sums_[channels_ + c] - sums_[c] * mean, 0.0);
    set_channel(c, mean, squared_deviations / pixels_, buffers);
    store_or_add(buffers.gradients[layer_.mean.offset + c], mean, accumulate);
    store_or_add(buffers.gradients[layer_.variance.offset + c],
                 squared_deviations / std::max(pixels_ - 1, 1.0), accumulate);
  }
  std::ranges::fill(sums_, 0);
}

void BatchNorm::use_running_statistics(FlatBuffers buffers) {
  for (long c = 0; c < channels_; ++c) {
    set_channel(c, buffers.weights[layer_.mean.offset + c], buffers.weights[layer_.variance.offset + c],
                buffers);
  }
}

void BatchNorm::backward(FlatBuffers buffers, bool accumulate) {
  for (long c = 0; c < channels_; ++c) {
    gradient_sums_[c] = sums_[c];
    store_or_add(buffers.gradients[layer_.shift.offset + c], sums_[c], accumulate);
    store_or_add(buffers.gradients[layer_.scale.offset + c], sums_[channels_ + c], accumulate);
  }
  if (group_ != nullptr) group_->sum(sums_.data(), sums_.size());
  // The result's gradient is folded_scale * (g - mean(g) - standardized * mean(g * standardized)).
  for (long c = 0; c < channels_; ++c) {
    const double standardized_factor = -folded_scale_[c] * sums_[channels_ + c] / pixels_;
    intercept_[c] = static_cast<float>(-folded_scale_[c] * sums_[c] / pixels_);
    slope_[c] = static_cast<float>(standardized_factor * inverse_deviation_[c]);
    slope_shift_[c] = static_cast<float>(standardized_factor * standardizing_shift_[c]);
  }
  std::ranges::fill(sums_, 0);
}

void BatchNorm::set_channel(long channel, double mean, double variance, FlatBuffers buffers) {
  means_[channel] = mean;
  inverse_deviation_[channel] = static_cast<float>(1 / std::sqrt(variance + batch_norm_epsilon));
  standardizing_shift_[channel] = static_cast<float>(-mean * inverse_deviation_[channel]);
  folded_scale_[channel] = buffers.weights[layer_.scale.offset + channel] * inverse_deviation_[channel];
  folded_shift_[channel] =
      static_cast<float>(buffers.weights[layer_.shift.offset + channel] - mean * folded_scale_[channel]);
}

}  // namespace trainer::cpu

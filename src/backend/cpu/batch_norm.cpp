#include "backend/cpu/batch_norm.hpp"

#include <cmath>

namespace trainer::cpu {
namespace {

void put(float& place, double value, bool add) { place = static_cast<float>(add ? place + value : value); }

}  // namespace

BatchNorm::BatchNorm(const ConvLayer& layer, long batch, NormGroup* group)
    : layer_(layer),
      group_(group),
      channels_(layer.output.shape.channels),
      pixels_(1.0 * batch * layer.output.shape.pixels() * (group != nullptr ? group->size() : 1)),
      sums_(2 * channels_) {
  for (auto* factors :
       {&gain_, &shift_, &inverse_deviation_, &centering_, &intercept_, &slope_, &slope_centering_}) {
    factors->resize(padded(channels_));
  }
}

void BatchNorm::use_batch_statistics(Flat flat, bool accumulate) {
  if (group_ != nullptr) group_->sum(sums_.data(), sums_.size());
  for (long c = 0; c < channels_; ++c) {
    const double mean = sums_[c] / pixels_;
    const double spread = std::max(sums_[channels_ + c] - sums_[c] * mean, 0.0);
    set_channel(c, mean, spread / pixels_, flat);
    put(flat.gradients[layer_.mean.offset + c], mean, accumulate);
    put(flat.gradients[layer_.variance.offset + c], spread / std::max(pixels_ - 1, 1.0), accumulate);
  }
  std::ranges::fill(sums_, 0);
}

void BatchNorm::use_running_statistics(Flat flat) {
  for (long c = 0; c < channels_; ++c) {
    set_channel(c, flat.weights[layer_.mean.offset + c], flat.weights[layer_.variance.offset + c], flat);
  }
}

void BatchNorm::backward(Flat flat, bool accumulate) {
  for (long c = 0; c < channels_; ++c) {
    put(flat.gradients[layer_.shift.offset + c], sums_[c], accumulate);
    put(flat.gradients[layer_.scale.offset + c], sums_[channels_ + c], accumulate);
  }
  if (group_ != nullptr) group_->sum(sums_.data(), sums_.size());
  // raw's gradient = gain * (g - mean(g) - centered * mean(g * centered))
  for (long c = 0; c < channels_; ++c) {
    const double along_centered = -gain_[c] * sums_[channels_ + c] / pixels_;
    intercept_[c] = static_cast<float>(-gain_[c] * sums_[c] / pixels_);
    slope_[c] = static_cast<float>(along_centered * inverse_deviation_[c]);
    slope_centering_[c] = static_cast<float>(along_centered * centering_[c]);
  }
  std::ranges::fill(sums_, 0);
}

void BatchNorm::set_channel(long channel, double mean, double variance, Flat flat) {
  inverse_deviation_[channel] = static_cast<float>(1 / std::sqrt(variance + batch_norm_epsilon));
  centering_[channel] = static_cast<float>(-mean * inverse_deviation_[channel]);
  gain_[channel] = flat.weights[layer_.scale.offset + channel] * inverse_deviation_[channel];
  shift_[channel] = static_cast<float>(flat.weights[layer_.shift.offset + channel] - mean * gain_[channel]);
}

}  // namespace trainer::cpu

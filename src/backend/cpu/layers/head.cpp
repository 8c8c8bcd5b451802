#include "backend/cpu/layers/head.hpp"

#include <cmath>

#include "backend/cpu/runtime/matrix_copy.hpp"
#include "backend/cpu/stream/dense.hpp"
#include "backend/cpu/stream/partial_sums.hpp"

namespace trainer::cpu {
namespace {

constexpr Extent pooling_chunk{64, 256};

/// Returns one image's score, and writes the gradient of `weight` times its loss.
Score cross_entropy(std::span<const float> logits, const Target& target, double smoothing, float weight,
                    float* gradient) {
  const float largest = std::ranges::max(logits);
  const float label_logit = logits[target.label];
  const double target_logit = target.mean_of([&](int c) { return logits[c]; });
  const double uniform_share = smoothing / logits.size();
  double sum = 0;
  double smoothed_logit = target_logit;  // This becomes the logits' mean under the smoothed target.
  int classes_ahead = 0;
  for (int c = 0; c < std::ssize(logits); ++c) {
    gradient[c] = std::exp(logits[c] - largest);
    sum += gradient[c];
    if (smoothing > 0) smoothed_logit += uniform_share * (logits[c] - target_logit);
    if (logits[c] > label_logit || (logits[c] == label_logit && c < target.label)) ++classes_ahead;
  }
  for (int c = 0; c < std::ssize(logits); ++c) {
    const double target_share = (1 - smoothing) * target.weight_of(c);
    gradient[c] = static_cast<float>(weight * (gradient[c] / sum - uniform_share - target_share));
  }
  const auto in_top = [&](int k) { return classes_ahead < k && !std::isnan(label_logit) ? 1.0 : 0.0; };
  return {std::log(sum) + (largest - smoothed_logit), in_top(1), in_top(5), 1};
}

ConvShape classifier_shape(const Plan& plan, Mode mode) {
  const HeadLayer& layer = plan.network.head();
  const bool trains = mode == Mode::training;
  return {.batch = plan.batch_in(mode),
          .height = 1,
          .width = 1,
          .inputs = layer.input.shape.channels,
          .outputs = layer.classes(),
          .trains = trains,
          .needs_input_gradient = trains && !plan.network.has_frozen_backbone()};
}

}  // namespace

Head::Head(ThreadTeam& team, const Plan& plan, Mode mode)
    : team_(team),
      layer_(plan.network_in(mode).head()),
      batch_(plan.batch_in(mode)),
      label_smoothing_(mode == Mode::training ? plan.label_smoothing : 0),
      grid_(choose_tile_grid({batch_, padded(layer_.input.shape.channels)}, pooling_chunk.columns,
                             team.threads())),
      classifier_(make_convolution(team, classifier_shape(plan, mode), ConvAlgorithm::fused)),
      scores_(batch_) {
  team.reserve(Scratch::per_thread, (1 + pooling_chunk.rows) * pooling_chunk.columns);
  PartialSums::reserve(team, grid_.rows.count(), grid_.columns.total);
}

void Head::pool(const Source& input, float* memory) const {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  team_.parallel_for(grid_.count(), [&](long task, int thread) {
    const Interval images = grid_[task].rows, columns = grid_[task].columns;
    const Matrix mean{team_.scratch(Scratch::per_thread, thread), columns.size};
    for (long image = images.begin; image < images.end(); ++image) {
      std::fill_n(mean.data, columns.size, 0.0F);
      for_each_chunk({image * pixels, pixels}, pooling_chunk.rows, [&](Interval rows) {
        input.read_range({rows, columns}, mean.from(1, 0));
        copy_matrix(mean.from(1, 0), {rows.size, columns.size}, {mean.data, 0}, true);
      });
      for (float& sum : std::span(mean.data, columns.size)) sum /= pixels;
      DenseSink(features(memory), channels).write_range({{image, 1}, columns}, mean, 0);
    }
  });
}

Score Head::classify(std::span<const Target> targets, FlatBuffers buffers, float* memory) {
  const long channels = layer_.input.shape.channels, classes = layer_.classes();
  team_.run({classifier_->pack_for_forward(filter(buffers))});
  classifier_->forward(DenseSource(features(memory), channels), filter(buffers), DenseSink(memory, classes),
                       {});
  team_.parallel_for(batch_, [&](long image, int) {
    const std::span logits(memory + image * classes, classes);
    copy_matrix({buffers.weights + layer_.bias.offset}, {1, classes}, {logits.data()}, true);
    if (image >= std::ssize(targets)) return;
    scores_[image] = cross_entropy(logits, targets[image], label_smoothing_, 1.0F / batch_,
                                   logit_gradient(memory) + image * classes);
  });
  Score total;
  for (const Score& score : std::span(scores_).first(targets.size())) total += score;
  return total;
}

void Head::backward(float* memory, FlatBuffers buffers, bool accumulate, const Sink* input_gradient) const {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  const DenseSink feature_gradient(features(memory), channels);
  classifier_->backward({.input = DenseSource(features(memory), channels),
                         .output_gradient = DenseSource(logit_gradient(memory), layer_.classes()),
                         .filter = filter(buffers),
                         .filter_gradient = {buffers.gradients + layer_.weight.offset, accumulate},
                         .input_gradient = input_gradient != nullptr ? &feature_gradient : nullptr});
  team_.run({team_.sum_arrays(logit_gradient(memory), batch_, layer_.classes(),
                              buffers.gradients + layer_.bias.offset, accumulate)});
  if (input_gradient == nullptr) return;

  team_.parallel_for(grid_.count(), [&](long task, int thread) {
    const Interval images = grid_[task].rows, columns = grid_[task].columns;
    // A stride of 0 gives every pixel the same row.
    const Matrix pixel_gradient{team_.scratch(Scratch::per_thread, thread), 0};
    for (long image = images.begin; image < images.end(); ++image) {
      DenseSource(features(memory), channels).read_range({{image, 1}, columns}, pixel_gradient);
      for (float& value : std::span(pixel_gradient.data, columns.size)) value /= pixels;
      input_gradient->write_range({{image * pixels, pixels}, columns}, pixel_gradient, grid_.row_of(task));
    }
    input_gradient->finish_task(grid_, task);
  });
}

}  // namespace trainer::cpu

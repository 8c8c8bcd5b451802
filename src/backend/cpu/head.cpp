#include "backend/cpu/head.hpp"

#include <cmath>

namespace trainer::cpu {
namespace {

/// One image's score, and the gradient of `weight` times its loss.
Score cross_entropy(std::span<const float> logits, int label, float weight, float* gradient) {
  const float largest = std::ranges::max(logits);
  const float own = logits[label];
  double sum = 0;
  int ahead = 0;
  for (int c = 0; c < std::ssize(logits); ++c) {
    gradient[c] = std::exp(logits[c] - largest);
    sum += gradient[c];
    if (logits[c] > own || (logits[c] == own && c < label)) ++ahead;
  }
  for (int c = 0; c < std::ssize(logits); ++c) {
    gradient[c] = static_cast<float>(weight * (gradient[c] / sum - (c == label ? 1 : 0)));
  }
  const auto in_top = [&](int k) { return ahead < k && !std::isnan(own) ? 1.0 : 0.0; };
  return {std::log(sum) + (static_cast<double>(largest) - own), in_top(1), in_top(5), 1};
}

ConvShape classifier_shape(const HeadLayer& layer, long batch, Mode mode) {
  const bool trains = mode == Mode::training;
  return {.batch = batch,
          .height = 1,
          .width = 1,
          .inputs = layer.input.shape.channels,
          .outputs = layer.classes(),
          .trains = trains,
          .input_gradient = trains ? InputGradient::overwrite : InputGradient::none};
}

}  // namespace

Head::Head(Workers& workers, const HeadLayer& layer, long batch, Mode mode)
    : workers_(workers),
      layer_(layer),
      batch_(batch),
      classifier_(make_lowered_convolution(workers, classifier_shape(layer, batch, mode))),
      logit_gradient_(batch * layer.classes()),
      scores_(batch) {}

Score Head::forward(const float* input, std::span<const int> labels, Flat flat, float* features,
                    float* logits) {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  const long classes = layer_.classes();
  const Grid grid = make_grid({batch_, channels}, {1, channels}, workers_.wanted_pieces());
  workers_.run(grid.count(), [&](long piece, int) {
    const Tile tile = grid[piece];
    float* const mean = features + tile.offset(channels);
    const float* x = input + tile.offset(pixels * channels);
    std::fill_n(mean, tile.columns.size, 0.0F);
    for (long pixel = 0; pixel < pixels; ++pixel, x += channels) {
      for (long c = 0; c < tile.columns.size; ++c) mean[c] += x[c];
    }
    for (long c = 0; c < tile.columns.size; ++c) mean[c] /= pixels;
  });

  const float* const bias = flat.weights + layer_.bias.offset;
  classifier_->forward(features, flat.weights + layer_.weight.offset, logits, OnTile([&](const Tile& tile) {
                         for (long image = tile.rows.begin; image < tile.rows.end(); ++image) {
                           float* const row = logits + image * classes;
                           for (long c = tile.columns.begin; c < tile.columns.end(); ++c) row[c] += bias[c];
                         }
                       }));

  workers_.run(std::ssize(labels), [&](long image, int) {
    scores_[image] = cross_entropy({logits + image * classes, static_cast<std::size_t>(classes)},
                                   labels[image], 1.0F / batch_, &logit_gradient_[image * classes]);
  });
  Score total;
  for (const Score& score : std::span(scores_).first(labels.size())) total += score;
  return total;
}

void Head::backward(float* features, Flat flat, bool accumulate, float* input_gradient) const {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  const float* const gradient = logit_gradient_.data();
  workers_.sum(gradient, batch_, layer_.classes(), flat.gradients + layer_.bias.offset, accumulate);
  classifier_->backward_filter(features, gradient, flat.gradients + layer_.weight.offset, accumulate);
  classifier_->backward_input(gradient, flat.weights + layer_.weight.offset, features);

  const float share = 1.0F / pixels;
  workers_.run_each(batch_ * pixels, 64, [&](long pixel) {
    const float* const from = features + pixel / pixels * channels;
    std::transform(from, from + channels, input_gradient + pixel * channels,
                   [=](float x) { return share * x; });
  });
}

}  // namespace trainer::cpu

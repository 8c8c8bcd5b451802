#include "backend/cpu/head.hpp"

#include <cmath>

#include "backend/cpu/copy.hpp"
#include "backend/cpu/dense.hpp"
#include "backend/cpu/partials.hpp"

namespace trainer::cpu {
namespace {

constexpr Extent chunk{64, 256};

/// One image's score, and the gradient of `weight` times its loss.
Score cross_entropy(std::span<const float> logits, int label, double smoothing, float weight,
                    float* gradient) {
  const float largest = std::ranges::max(logits);
  const float own = logits[label];
  const double spread = smoothing / logits.size();
  double sum = 0;
  double target = own;  // the logits' mean under the target distribution
  int ahead = 0;
  for (int c = 0; c < std::ssize(logits); ++c) {
    gradient[c] = std::exp(logits[c] - largest);
    sum += gradient[c];
    if (smoothing > 0) target += spread * (static_cast<double>(logits[c]) - own);
    if (logits[c] > own || (logits[c] == own && c < label)) ++ahead;
  }
  for (int c = 0; c < std::ssize(logits); ++c) {
    gradient[c] =
        static_cast<float>(weight * (gradient[c] / sum - spread - (c == label ? 1 - smoothing : 0)));
  }
  const auto in_top = [&](int k) { return ahead < k && !std::isnan(own) ? 1.0 : 0.0; };
  return {std::log(sum) + (largest - target), in_top(1), in_top(5), 1};
}

ConvShape classifier_shape(const HeadLayer& layer, long batch, Mode mode) {
  const bool trains = mode == Mode::training;
  return {.batch = batch,
          .height = 1,
          .width = 1,
          .inputs = layer.input.shape.channels,
          .outputs = layer.classes(),
          .trains = trains,
          .needs_input_gradient = trains};
}

}  // namespace

Head::Head(Workers& workers, const HeadLayer& layer, long batch, Mode mode, float label_smoothing)
    : workers_(workers),
      layer_(layer),
      batch_(batch),
      label_smoothing_(mode == Mode::training ? label_smoothing : 0),
      images_(make_grid({batch, padded(layer.input.shape.channels)}, chunk.columns, workers.threads())),
      classifier_(make_convolution(workers, classifier_shape(layer, batch, mode), ConvAlgorithm::automatic)),
      scores_(batch) {
  workers.reserve(Scratch::tile, (1 + chunk.rows) * chunk.columns);
  Partials::reserve(workers, images_.rows.count(), images_.columns.total);
}

Score Head::forward(const Source& input, std::span<const int> labels, Flat flat, float* memory) {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  const long classes = layer_.classes();
  workers_.run(images_.count(), [&](long piece, int thread) {
    const Span images = images_[piece].rows, columns = images_[piece].columns;
    const Matrix mean{workers_.scratch(Scratch::tile, thread), columns.size};
    for (long image = images.begin; image < images.end(); ++image) {
      std::fill_n(mean.data, columns.size, 0.0F);
      for_chunks({image * pixels, pixels}, chunk.rows, [&](Span rows) {
        input.read_run({rows, columns}, mean.from(1, 0));
        copy_matrix(mean.from(1, 0), {rows.size, columns.size}, {mean.data, 0}, true);
      });
      for (float& sum : std::span(mean.data, columns.size)) sum /= pixels;
      DenseSink(features(memory), channels).write_run({{image, 1}, columns}, mean, 0);
    }
  });

  classifier_->forward(DenseSource(features(memory), channels), flat.weights + layer_.weight.offset,
                       DenseSink(memory, classes));
  workers_.run(batch_, [&](long image, int) {
    const std::span logits(memory + image * classes, classes);
    copy_matrix({flat.weights + layer_.bias.offset}, {1, classes}, {logits.data()}, true);
    if (image >= std::ssize(labels)) return;
    scores_[image] = cross_entropy(logits, labels[image], label_smoothing_, 1.0F / batch_,
                                   logit_gradient(memory) + image * classes);
  });
  Score total;
  for (const Score& score : std::span(scores_).first(labels.size())) total += score;
  return total;
}

void Head::backward(float* memory, Flat flat, bool accumulate, const Sink& input_gradient) const {
  const long pixels = layer_.input.shape.pixels(), channels = layer_.input.shape.channels;
  const DenseSource gradient(logit_gradient(memory), layer_.classes());
  workers_.sum(logit_gradient(memory), batch_, layer_.classes(), flat.gradients + layer_.bias.offset,
               accumulate);
  classifier_->backward_filter(DenseSource(features(memory), channels), gradient,
                               flat.gradients + layer_.weight.offset, accumulate);
  classifier_->backward_input(gradient, flat.weights + layer_.weight.offset,
                              DenseSink(features(memory), channels));

  workers_.run(images_.count(), [&](long piece, int thread) {
    const Span images = images_[piece].rows, columns = images_[piece].columns;
    // With no stride, every pixel gets the same row.
    const Matrix share{workers_.scratch(Scratch::tile, thread), 0};
    for (long image = images.begin; image < images.end(); ++image) {
      DenseSource(features(memory), channels).read_run({{image, 1}, columns}, share);
      for (float& value : std::span(share.data, columns.size)) value /= pixels;
      input_gradient.write_run({{image * pixels, pixels}, columns}, share, images_.row_of(piece));
    }
  });
}

}  // namespace trainer::cpu

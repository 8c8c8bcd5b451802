#include "backend/conformance/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace trainer::conformance::reference {
namespace {

/// Calls visit(output pixel, input pixel, tap) for each tap of a square window that is inside the image.
/// Pixels count through the batch, and taps through the window's rows.
template <typename Visit>
void for_each_tap(const Shape& in, const Shape& out, std::size_t images, int kernel, int stride,
                  Visit visit) {
  for (std::size_t pixel = 0; pixel < images * out.pixels(); ++pixel) {
    const std::size_t image = pixel / out.pixels();
    const int row = static_cast<int>(pixel % out.pixels()) / out.width;
    const int column = static_cast<int>(pixel % out.width);
    for (int tap = 0; tap < kernel * kernel; ++tap) {
      const int y = row * stride + tap / kernel - kernel / 2;
      const int x = column * stride + tap % kernel - kernel / 2;
      if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
      visit(pixel, (image * in.height + y) * in.width + x, tap);
    }
  }
}

/// Calls visit(output element, input element, filter element) for each product of a convolution.
template <typename Visit>
void for_each_product(const ConvLayer& layer, std::size_t images, Visit visit) {
  const std::size_t inputs = layer.inputs_per_group();
  const std::size_t outputs = layer.output.shape.channels;
  const std::size_t taps = layer.kernel * layer.kernel;
  for_each_tap(layer.input.shape, layer.output.shape, images, layer.kernel, layer.stride,
               [&](std::size_t to, std::size_t from, int tap) {
                 for (std::size_t k = 0; k < outputs; ++k) {
                   const std::size_t first = (from * layer.groups + k / (outputs / layer.groups)) * inputs;
                   for (std::size_t c = 0; c < inputs; ++c) {
                     visit(to * outputs + k, first + c, (k * taps + tap) * inputs + c);
                   }
                 }
               });
}

/// Returns, for each output element, the index of the input element that it takes.
std::vector<std::size_t> pool_argmax(const MaxPoolLayer& layer, const Values& input) {
  constexpr std::size_t none = std::numeric_limits<std::size_t>::max();
  const std::size_t images = input.size() / layer.input.shape.size();
  const std::size_t channels = layer.input.shape.channels;
  std::vector<std::size_t> argmax(images * layer.output.shape.size(), none);
  for_each_tap(layer.input.shape, layer.output.shape, images, 3, 2,
               [&](std::size_t to, std::size_t from, int /*tap*/) {
                 for (std::size_t c = 0; c < channels; ++c) {
                   std::size_t& best = argmax[to * channels + c];
                   if (best == none || input[from * channels + c] > input[best]) {
                     best = from * channels + c;
                   }
                 }
               });
  return argmax;
}

/// Returns the output element that an input element goes into, and its share there.
std::pair<std::size_t, double> window_of(const AveragePoolLayer& layer, std::size_t element) {
  const Shape &in = layer.input.shape, &out = layer.output.shape;
  const int pixel = static_cast<int>(element % in.size() / in.channels);
  const int y = pixel / in.width / 2, x = pixel % in.width / 2;
  return {element / in.size() * out.size() + (y * out.width + x) * out.channels + element % in.channels,
          1.0 / (std::min(2, in.height - 2 * y) * std::min(2, in.width - 2 * x))};
}

double log_sum_exp(const double* logits, std::size_t classes) {
  const double largest = *std::max_element(logits, logits + classes);
  double sum = 0;
  for (std::size_t k = 0; k < classes; ++k) sum += std::exp(logits[k] - largest);
  return largest + std::log(sum);
}

double smoothed_weight(const Target& target, int k, int classes, double label_smoothing) {
  return target.weight_of(k) * (1 - label_smoothing) + label_smoothing / classes;
}

/// Returns the sums' means over the pixels of the whole group.
Values means(const NormSums& own, const NormSums& others) {
  Values result = own.values;
  for (std::size_t i = 0; i < others.values.size(); ++i) result[i] += others.values[i];
  for (double& value : result) value /= own.count + others.count;
  return result;
}

}  // namespace

ConvForward forward(const ConvLayer& layer, const Values& weights, const Values& input,
                    const Values& residual, Mode mode, const NormSums& others) {
  const std::size_t images = input.size() / layer.input.shape.size();
  const std::size_t channels = layer.output.shape.channels;
  const double count = images * layer.output.shape.pixels();
  const double* filter = &weights[layer.filter.offset];
  Values sums(images * layer.output.shape.size());
  for_each_product(layer, images,
                   [&](std::size_t y, std::size_t x, std::size_t w) { sums[y] += input[x] * filter[w]; });

  NormSums own{Values(2 * channels), count};
  for (std::size_t i = 0; i < sums.size(); ++i) {
    own.values[i % channels] += sums[i];
    own.values[channels + i % channels] += sums[i] * sums[i];
  }
  const Values moments = means(own, others);

  ConvForward result{sums, sums, Values(channels), Values(channels), Values(channels), own};
  for (std::size_t c = 0; c < channels; ++c) {
    double mean = weights[layer.mean.offset + c];
    double variance = weights[layer.variance.offset + c];
    if (mode == Mode::training) {
      mean = moments[c];
      variance = moments[channels + c] - mean * mean;
      result.unbiased_variance[c] = variance * (count + others.count) / (count + others.count - 1);
    }
    result.mean[c] = mean;
    result.inverse_deviation[c] = 1 / std::sqrt(variance + batch_norm_epsilon);
    for (std::size_t i = c; i < sums.size(); i += channels) {
      result.normalized[i] = (sums[i] - mean) * result.inverse_deviation[c];
      double y = result.normalized[i] * weights[layer.scale.offset + c] + weights[layer.shift.offset + c];
      if (layer.residual) y += residual[i];
      result.output[i] = layer.relu ? std::max(y, 0.0) : y;
    }
  }
  return result;
}

ConvBackward backward(const ConvLayer& layer, const Values& weights, const Values& input,
                      const ConvForward& saved, const Values& output_gradient, const NormSums& others) {
  const std::size_t images = input.size() / layer.input.shape.size();
  const std::size_t channels = layer.output.shape.channels;
  const double count = images * layer.output.shape.pixels();
  Values passed = output_gradient;
  Values scale(channels);
  Values shift(channels);
  for (std::size_t i = 0; i < passed.size(); ++i) {
    if (layer.relu && saved.output[i] <= 0) passed[i] = 0;
    scale[i % channels] += passed[i] * saved.normalized[i];
    shift[i % channels] += passed[i];
  }
  NormSums own{shift, count};
  own.values.insert(own.values.end(), scale.begin(), scale.end());
  const Values group_means = means(own, others);

  Values sums(passed.size());
  for (std::size_t i = 0; i < passed.size(); ++i) {
    const std::size_t c = i % channels;
    sums[i] = weights[layer.scale.offset + c] * saved.inverse_deviation[c] *
              (passed[i] - group_means[c] - saved.normalized[i] * group_means[channels + c]);
  }

  ConvBackward result{Values(input.size()), passed, Values(layer.filter.size), scale, shift, own};
  const double* filter = &weights[layer.filter.offset];
  for_each_product(layer, images, [&](std::size_t y, std::size_t x, std::size_t w) {
    result.input[x] += sums[y] * filter[w];
    result.filter[w] += sums[y] * input[x];
  });
  return result;
}

Values forward(const MaxPoolLayer& layer, const Values& input) {
  Values output;
  for (const std::size_t best : pool_argmax(layer, input)) output.push_back(input[best]);
  return output;
}

Values backward(const MaxPoolLayer& layer, const Values& input, const Values& output_gradient) {
  const std::vector<std::size_t> argmax = pool_argmax(layer, input);
  Values gradient(input.size());
  for (std::size_t i = 0; i < argmax.size(); ++i) gradient[argmax[i]] += output_gradient[i];
  return gradient;
}

Values forward(const AveragePoolLayer& layer, const Values& input) {
  Values output(input.size() / layer.input.shape.size() * layer.output.shape.size());
  for (std::size_t i = 0; i < input.size(); ++i) {
    const auto [to, share] = window_of(layer, i);
    output[to] += share * input[i];
  }
  return output;
}

Values backward(const AveragePoolLayer& layer, const Values& output_gradient) {
  Values gradient(output_gradient.size() / layer.output.shape.size() * layer.input.shape.size());
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const auto [from, share] = window_of(layer, i);
    gradient[i] = share * output_gradient[from];
  }
  return gradient;
}

Values average_pool(const Shape& shape, const Values& input) {
  Values features(input.size() / shape.pixels());
  for (std::size_t i = 0; i < input.size(); ++i) {
    features[i / shape.size() * shape.channels + i % shape.channels] += input[i] / shape.pixels();
  }
  return features;
}

Values forward(const HeadLayer& layer, const Values& weights, const Values& input) {
  const Values features = average_pool(layer.input.shape, input);
  const std::size_t channels = layer.input.shape.channels;
  Values logits;
  for (std::size_t first = 0; first < features.size(); first += channels) {
    for (int k = 0; k < layer.classes(); ++k) {
      double logit = weights[layer.bias.offset + k];
      for (std::size_t c = 0; c < channels; ++c) {
        logit += features[first + c] * weights[layer.weight.offset + k * channels + c];
      }
      logits.push_back(logit);
    }
  }
  return logits;
}

void add_to_score(const Values& logits, const Batch& batch, double label_smoothing, Score& score) {
  const int classes = static_cast<int>(logits.size()) / batch.size;
  for (int image = 0; image < batch.size; ++image) {
    const double* row = &logits[image * classes];
    const Target& target = batch.samples[image].target;
    const int label = target.label;
    int better = 0;
    for (int k = 0; k < classes; ++k) better += row[k] > row[label] || (row[k] == row[label] && k < label);
    score.loss += log_sum_exp(row, classes);
    for (int k = 0; k < classes; ++k)
      score.loss -= smoothed_weight(target, k, classes, label_smoothing) * row[k];
    score.top1 += better < 1 && !std::isnan(row[label]);
    score.top5 += better < 5 && !std::isnan(row[label]);
    score.images += 1;
  }
}

HeadBackward backward(const HeadLayer& layer, const Values& weights, const Values& input,
                      const Values& logits, const Batch& batch, double label_smoothing, double loss_scale) {
  const Shape& shape = layer.input.shape;
  const std::size_t channels = shape.channels;
  const Values features = average_pool(shape, input);
  HeadBackward result{Values(input.size()), Values(layer.weight.size), Values(layer.bias.size)};
  for (int image = 0; image < batch.size; ++image) {
    const double* row = &logits[image * layer.classes()];
    const double normalizer = log_sum_exp(row, layer.classes());
    for (int k = 0; k < layer.classes(); ++k) {
      const double wanted = smoothed_weight(batch.samples[image].target, k, layer.classes(), label_smoothing);
      const double gradient = (std::exp(row[k] - normalizer) - wanted) * loss_scale / batch.size;
      result.bias[k] += gradient;
      for (std::size_t c = 0; c < channels; ++c) {
        result.weight[k * channels + c] += gradient * features[image * channels + c];
        const double share = gradient * weights[layer.weight.offset + k * channels + c] / shape.pixels();
        for (std::size_t i = c; i < shape.size(); i += channels)
          result.input[image * shape.size() + i] += share;
      }
    }
  }
  return result;
}

}  // namespace trainer::conformance::reference

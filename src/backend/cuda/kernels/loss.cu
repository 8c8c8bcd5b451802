// These kernels compute softmax cross-entropy, with a block for each image, and then the sums over images.
#include <climits>
#include <cmath>

#include "backend/cuda/kernels/reduce.cuh"

namespace trainer::cuda::kernels {
namespace {

template <typename T>
__global__ void score_images(CrossEntropy loss) {
  const int image = blockIdx.x;
  const int padded_classes = loss.conv_output.shape.channels;
  T* conv_output = static_cast<T*>(loss.conv_output.data) + image * padded_classes;
  float* logits = loss.logits + image * loss.classes;
  const Target target = loss.targets[image];
  const auto logit_of = [&](int k) { return widen(conv_output[k]) + loss.bias[k]; };
  const float label_logit = logit_of(target.label);
  const float target_logit = target.mean_of(logit_of);

  float largest = -INFINITY;
  int better_classes = 0;
  for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) {
    const float logit = logits[k] = logit_of(k);
    largest = fmaxf(largest, logit);
    better_classes += logit > label_logit || (logit == label_logit && k < target.label);
  }
  largest = reduce(largest, Max{});
  better_classes = reduce(better_classes, Add{});
  float exp_sum = 0;
  for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) exp_sum += expf(logits[k] - largest);
  exp_sum = reduce(exp_sum, Add{});
  float entropy = logf(exp_sum) + (largest - target_logit);
  if (loss.smoothing != 0) {
    float margin_sum = 0;
    for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) margin_sum += target_logit - logits[k];
    entropy += loss.smoothing * reduce(margin_sum, Add{}) / loss.classes;
  }
  if (threadIdx.x == 0) loss.scores[image] = {entropy, std::isnan(label_logit) ? INT_MAX : better_classes};

  if (loss.loss_scale == nullptr) return;
  const float scale = *loss.loss_scale / loss.images;
  for (int k = threadIdx.x; k < padded_classes; k += reducing_threads) {
    const float smoothed = target.weight_of(k) * (1 - loss.smoothing) + loss.smoothing / loss.classes;
    narrow(k < loss.classes ? (expf(logits[k] - largest) / exp_sum - smoothed) * scale : 0, conv_output[k]);
  }
}

__global__ void add_scores(const ImageScore* scores, int images, bool adds, Score* total) {
  double loss = 0;
  int top1 = 0;
  int top5 = 0;
  for (int image = threadIdx.x; image < images; image += reducing_threads) {
    loss += scores[image].loss;
    top1 += scores[image].better_classes < 1;
    top5 += scores[image].better_classes < 5;
  }
  loss = reduce(loss, Add{});
  top1 = reduce(top1, Add{});
  top5 = reduce(top5, Add{});
  if (threadIdx.x != 0) return;
  total->loss = loss + (adds ? total->loss : 0);
  total->top1 = top1 + (adds ? total->top1 : 0);
  total->top5 = top5 + (adds ? total->top5 : 0);
  total->images = images + (adds ? total->images : 0);
}

template <typename T>
__global__ void add_over_images(const T* __restrict__ gradient, int images, int padded_classes, int classes,
                                GradientSink bias) {
  const int k = thread_number();
  if (k >= classes) return;
  float sum = 0;
#pragma unroll 8
  for (int image = 0; image < images; ++image) sum += widen(gradient[image * padded_classes + k]);
  write_gradient(bias, k, sum);
}

}  // namespace

void cross_entropy(Queue queue, const CrossEntropy& loss, Score* total, bool adds) {
  with_element_type(loss.conv_output.precision, [&](auto element) {
    launch(queue, {dim3(loss.images), reducing_threads}, score_images<decltype(element)>, loss);
  });
  launch(queue, {1, reducing_threads}, add_scores, loss.scores, loss.images, adds, total);
}

void bias_gradient(Queue queue, const Tensor& logits_gradient, int classes, GradientSink bias) {
  with_element_type(logits_gradient.precision, [&](auto element) {
    launch(queue, thread_each(classes), add_over_images<decltype(element)>, logits_gradient.data,
           logits_gradient.images, logits_gradient.shape.channels, classes, bias);
  });
}

}  // namespace trainer::cuda::kernels

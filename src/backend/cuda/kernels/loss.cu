// Softmax cross-entropy with a block for each image, and the sums over images that follow it.
#include <climits>
#include <cmath>

#include "backend/cuda/kernels/reduce.cuh"

namespace trainer::cuda::kernels {
namespace {

template <typename T>
__global__ void score_images(CrossEntropy loss) {
  const int image = blockIdx.x;
  const int padded_classes = loss.sums.shape.channels;
  T* sums = static_cast<T*>(loss.sums.data) + image * padded_classes;
  float* logits = loss.logits + image * loss.classes;
  const int label = loss.labels[image];
  const float own = widen(sums[label]) + loss.bias[label];

  float largest = -INFINITY;
  int better = 0;
  for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) {
    const float logit = logits[k] = widen(sums[k]) + loss.bias[k];
    largest = fmaxf(largest, logit);
    better += logit > own || (logit == own && k < label);
  }
  largest = reduce(largest, Larger{});
  better = reduce(better, Add{});
  float total = 0;
  for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) total += expf(logits[k] - largest);
  total = reduce(total, Add{});
  float entropy = logf(total) + (largest - own);
  if (loss.smoothing != 0) {
    float leads = 0;
    for (int k = threadIdx.x; k < loss.classes; k += reducing_threads) leads += own - logits[k];
    entropy += loss.smoothing * reduce(leads, Add{}) / loss.classes;
  }
  if (threadIdx.x == 0) loss.scores[image] = {entropy, std::isnan(own) ? INT_MAX : better};

  if (loss.loss_scale == nullptr) return;
  const float scale = *loss.loss_scale / loss.images;
  for (int k = threadIdx.x; k < padded_classes; k += reducing_threads) {
    const float target = (k == label ? 1 - loss.smoothing : 0) + loss.smoothing / loss.classes;
    narrow(k < loss.classes ? (expf(logits[k] - largest) / total - target) * scale : 0, sums[k]);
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
  put(bias, k, sum);
}

}  // namespace

void cross_entropy(Queue queue, const CrossEntropy& loss, Score* total, bool adds) {
  with_element_type(loss.sums.precision, [&](auto element) {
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

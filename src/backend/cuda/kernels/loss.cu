// Softmax cross-entropy with a block for each image, and the sums over images that follow it.
#include <climits>
#include <cmath>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace {

constexpr int loss_threads = 64;

/// Every thread of the block must call it, and every thread gets the result.
template <typename T, typename Combine>
__device__ T reduce(T value, Combine combine) {
  __shared__ T shared[loss_threads];
  shared[threadIdx.x] = value;
  __syncthreads();
  T result = shared[0];
#pragma unroll 4
  for (int i = 1; i < loss_threads; ++i) result = combine(result, shared[i]);
  __syncthreads();
  return result;
}

struct Add {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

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
  for (int k = threadIdx.x; k < loss.classes; k += loss_threads) {
    const float logit = logits[k] = widen(sums[k]) + loss.bias[k];
    largest = fmaxf(largest, logit);
    better += logit > own || (logit == own && k < label);
  }
  largest = reduce(largest, Larger{});
  better = reduce(better, Add{});
  float total = 0;
  for (int k = threadIdx.x; k < loss.classes; k += loss_threads) total += expf(logits[k] - largest);
  total = reduce(total, Add{});
  if (threadIdx.x == 0)
    loss.scores[image] = {logf(total) + (largest - own), std::isnan(own) ? INT_MAX : better};

  if (loss.loss_scale == nullptr) return;
  const float scale = *loss.loss_scale / loss.images;
  for (int k = threadIdx.x; k < padded_classes; k += loss_threads) {
    const float probability = k < loss.classes ? expf(logits[k] - largest) / total : 0;
    narrow((probability - (k == label ? 1 : 0)) * scale, sums[k]);
  }
}

__global__ void add_scores(const ImageScore* scores, int images, bool adds, Score* total) {
  double loss = 0;
  int top1 = 0;
  int top5 = 0;
  for (int image = threadIdx.x; image < images; image += loss_threads) {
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
    launch(queue, {dim3(loss.images), loss_threads}, score_images<decltype(element)>, loss);
  });
  launch(queue, {1, loss_threads}, add_scores, loss.scores, loss.images, adds, total);
}

void bias_gradient(Queue queue, const Tensor& logits_gradient, int classes, GradientSink bias) {
  with_element_type(logits_gradient.precision, [&](auto element) {
    launch(queue, thread_each(classes), add_over_images<decltype(element)>, logits_gradient.data,
           logits_gradient.images, logits_gradient.shape.channels, classes, bias);
  });
}

}  // namespace trainer::cuda::kernels

// The flat fp32 buffers: copies to and from the layouts that cuDNN sees, SGD, and loss scaling.
#include <cfloat>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace {

/// The threads here take four floats each.
constexpr int quad = 4;
static_assert(Parameter::alignment % quad == 0);

/// The growth interval is PyTorch's. The floor keeps a run of NaNs from ending at a scale of zero.
constexpr int steps_before_growth = 2000;
constexpr float least_scale = 1;
constexpr float greatest_scale = 0x1p24F;

template <typename T>
__global__ void pack_dense(const float* __restrict__ values, unsigned quads, T* __restrict__ packed) {
  const unsigned index = thread_number();
  if (index < quads) store(packed, index, load<quad>(values, index));
}

template <typename T>
__global__ void unpack_dense(const T* __restrict__ packed, unsigned quads, GradientSink sink) {
  const unsigned index = thread_number();
  if (index >= quads) return;
  Floats<quad> values = load<quad>(packed, index);
  if (sink.accumulate) {
    const Floats<quad> earlier = load<quad>(sink.values, index);
    for (int i = 0; i < quad; ++i) values[i] += earlier[i];
  }
  store(sink.values, index, values);
}

template <typename T>
__global__ void pack_padded(const float* __restrict__ values, Extent extent, Extent padded,
                            T* __restrict__ packed) {
  const unsigned index = thread_number();
  const int row = index / padded.channels;
  const int channel = index % padded.channels;
  if (row >= padded.rows) return;
  const bool inside = row < extent.rows && channel < extent.channels;
  narrow(inside ? values[row * extent.channels + channel] : 0, packed[index]);
}

template <typename T>
__global__ void unpack_padded(const T* __restrict__ packed, int padded_channels, Extent extent,
                              GradientSink sink) {
  const unsigned index = thread_number();
  const int row = index / extent.channels;
  if (row < extent.rows) put(sink, index, widen(packed[row * padded_channels + index % extent.channels]));
}

bool is_dense(const Tensor& tensor, Extent extent) {
  return extent.rows == tensor.rows() && extent.channels == tensor.shape.channels &&
         tensor.size() % quad == 0;
}

/// Threads that find one all write the same word.
__global__ void find_overflow(FlatBuffers flat, unsigned first, unsigned end) {
  const unsigned index = first + thread_number();
  if (index >= end) return;
  const Floats<quad> gradient = load<quad>(flat.gradients, index);
  for (int i = 0; i < quad; ++i) {
    if (!(fabsf(gradient[i]) <= FLT_MAX)) flat.state->overflowed = 1;
  }
}

__global__ void descend(FlatBuffers flat, unsigned first, unsigned end, Sgd sgd) {
  const unsigned index = first + thread_number();
  if (index >= end || flat.state->overflowed != 0) return;
  const Floats<quad> gradient = load<quad>(flat.gradients, index);
  Floats<quad> weight = load<quad>(flat.weights, index);
  if (flat.is_statistic[index / (Parameter::alignment / quad)] != 0) {
    for (int i = 0; i < quad; ++i) {
      weight[i] += batch_norm_momentum * (sgd.gradient_scale * gradient[i] - weight[i]);
    }
  } else {
    const float scale = sgd.gradient_scale / flat.state->loss.scale;
    Floats<quad> momentum = load<quad>(flat.momentum, index);
    for (int i = 0; i < quad; ++i) {
      momentum[i] = sgd.momentum * momentum[i] + (scale * gradient[i] + sgd.weight_decay * weight[i]);
      weight[i] -= sgd.rate * momentum[i];
    }
    store(flat.momentum, index, momentum);
  }
  store(flat.weights, index, weight);
}

__global__ void next_scale(ScaleState* state) {
  LossScale& loss = state->loss;
  if (state->overflowed != 0) {
    loss.scale = fmaxf(loss.scale / 2, least_scale);
    loss.good_steps = 0;
    ++loss.skipped_steps;
  } else if (++loss.good_steps >= steps_before_growth) {
    loss.scale = fminf(loss.scale * 2, greatest_scale);
    loss.good_steps = 0;
  }
  state->overflowed = 0;
}

__global__ void do_nothing() {}

}  // namespace

void pack(Queue queue, const float* values, Extent extent, const Tensor& packed) {
  with_element_type(packed.precision, [&](auto element) {
    using T = decltype(element);
    if (is_dense(packed, extent)) {
      launch(queue, thread_each(packed.size() / quad), pack_dense<T>, values, packed.size() / quad,
             packed.data);
    } else {
      launch(queue, thread_each(packed.size()), pack_padded<T>, values, extent,
             Extent{packed.rows(), packed.shape.channels}, packed.data);
    }
  });
}

void unpack(Queue queue, const Tensor& packed, Extent extent, GradientSink sink) {
  with_element_type(packed.precision, [&](auto element) {
    using T = decltype(element);
    if (is_dense(packed, extent)) {
      launch(queue, thread_each(packed.size() / quad), unpack_dense<T>, packed.data, packed.size() / quad,
             sink);
    } else {
      launch(queue, thread_each(extent.rows * extent.channels), unpack_padded<T>, packed.data,
             packed.shape.channels, extent, sink);
    }
  });
}

void detect_overflow(Queue queue, const FlatBuffers& flat, Range range) {
  launch(queue, thread_each(range.size / quad), find_overflow, flat, range.offset / quad, range.end() / quad);
}

void sgd_step(Queue queue, const FlatBuffers& flat, Range range, const Sgd& sgd) {
  launch(queue, thread_each(range.size / quad), descend, flat, range.offset / quad, range.end() / quad, sgd);
}

void adjust_loss_scale(Queue queue, ScaleState* state) { launch(queue, {1, 1}, next_scale, state); }

void probe(Queue queue) { launch(queue, {1, 1}, do_nothing); }

}  // namespace trainer::cuda::kernels

// These kernels copy between the flat fp32 buffers and the padded, rounded tensors that cuDNN sees.
#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace {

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
__global__ void pack_padded(const float* __restrict__ values, UnpaddedSize unpadded, UnpaddedSize padded,
                            T* __restrict__ packed) {
  const unsigned index = thread_number();
  const int row = index / padded.channels;
  const int channel = index % padded.channels;
  if (row >= padded.rows) return;
  const bool inside = row < unpadded.rows && channel < unpadded.channels;
  narrow(inside ? values[row * unpadded.channels + channel] : 0, packed[index]);
}

template <typename T>
__global__ void unpack_padded(const T* __restrict__ packed, int padded_channels, UnpaddedSize unpadded,
                              GradientSink sink) {
  const unsigned index = thread_number();
  const int row = index / unpadded.channels;
  if (row < unpadded.rows)
    write_gradient(sink, index, widen(packed[row * padded_channels + index % unpadded.channels]));
}

bool is_dense(const Tensor& tensor, UnpaddedSize unpadded) {
  return unpadded.rows == tensor.rows() && unpadded.channels == tensor.shape.channels &&
         tensor.size() % quad == 0;
}

__global__ void do_nothing() {}

}  // namespace

void pack_tensor(Queue queue, const float* values, UnpaddedSize unpadded, const Tensor& packed) {
  with_element_type(packed.precision, [&](auto element) {
    using T = decltype(element);
    if (is_dense(packed, unpadded)) {
      launch(queue, thread_each(packed.size() / quad), pack_dense<T>, values, packed.size() / quad,
             packed.data);
    } else {
      launch(queue, thread_each(packed.size()), pack_padded<T>, values, unpadded,
             UnpaddedSize{packed.rows(), packed.shape.channels}, packed.data);
    }
  });
}

void unpack_tensor(Queue queue, const Tensor& packed, UnpaddedSize unpadded, GradientSink sink) {
  with_element_type(packed.precision, [&](auto element) {
    using T = decltype(element);
    if (is_dense(packed, unpadded)) {
      launch(queue, thread_each(packed.size() / quad), unpack_dense<T>, packed.data, packed.size() / quad,
             sink);
    } else {
      launch(queue, thread_each(unpadded.rows * unpadded.channels), unpack_padded<T>, packed.data,
             packed.shape.channels, unpadded, sink);
    }
  });
}

void probe(Queue queue) { launch(queue, {1, 1}, do_nothing); }

}  // namespace trainer::cuda::kernels

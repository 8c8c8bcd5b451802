// These kernels copy between the flat fp32 buffers and the padded, rounded tensors that cuDNN sees.
#include "backend/cuda/kernels/chunks.cuh"

namespace trainer::cuda::kernels {
namespace {

template <typename T>
__global__ void pack_chunks(FlatBuffers flat, unsigned first_chunk) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.kind != ParameterChunk::Kind::matrix) return;
  fetch_ahead<quads_per_thread>(
      own_quads(chunk), [&](int index) { return load<quad>(flat.weights, index); },
      [&](int index, const Floats<quad>& weights) { store_packed<T>(chunk.packed, index, weights); });
}

template <typename T>
__global__ void unpack_chunks(FlatBuffers flat) {
  const unsigned own_chunk = flat.packed_gradients.chunks.first + blockIdx.x;
  const ParameterChunk chunk = flat.chunks[own_chunk];
  if (chunk.kind != ParameterChunk::Kind::matrix) return;
  const ChunkGradient<T> gradient(flat, own_chunk, chunk);
  fetch_ahead<quads_per_thread>(
      own_quads(chunk), [&](int index) { return gradient.fetch_quad(index); },
      [&](int index, const auto& fetched) { store(flat.gradients, index, gradient.sum(fetched)); });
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
                              float* __restrict__ values) {
  const unsigned index = thread_number();
  const int row = index / unpadded.channels;
  if (row < unpadded.rows) values[index] = widen(packed[row * padded_channels + index % unpadded.channels]);
}

__global__ void do_nothing() {}

}  // namespace

void pack_weights(Queue queue, const FlatBuffers& flat, ChunkRange chunks) {
  with_element_type(flat.precision, [&](auto element) {
    launch(queue, block_each(chunks), pack_chunks<decltype(element)>, flat, chunks.first);
  });
}

void unpack_gradients(Queue queue, const FlatBuffers& flat) {
  with_element_type(flat.precision, [&](auto element) {
    launch(queue, block_each(flat.packed_gradients.chunks), unpack_chunks<decltype(element)>, flat);
  });
}

void pack_tensor(Queue queue, const float* values, UnpaddedSize unpadded, const Tensor& packed) {
  with_element_type(packed.precision, [&](auto element) {
    launch(queue, thread_each(packed.size()), pack_padded<decltype(element)>, values, unpadded,
           UnpaddedSize{packed.rows(), packed.shape.channels}, packed.data);
  });
}

void unpack_tensor(Queue queue, const Tensor& packed, UnpaddedSize unpadded, float* values) {
  with_element_type(packed.precision, [&](auto element) {
    launch(queue, thread_each(unpadded.rows * unpadded.channels), unpack_padded<decltype(element)>,
           packed.data, packed.shape.channels, unpadded, values);
  });
}

void probe(Queue queue) { launch(queue, {1, 1}, do_nothing); }

}  // namespace trainer::cuda::kernels

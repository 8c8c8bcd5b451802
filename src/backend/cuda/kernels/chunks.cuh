// Kernels on the flat buffers give a block one ParameterChunk, so all its threads take the same branches.
// These helpers reach a chunk's elements, in the flat buffers and in its packed matrix.
#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {

static_assert(Parameter::alignment % quad == 0 && ParameterChunk::max_elements % quad == 0);

constexpr int quads_per_thread = ParameterChunk::max_elements / quad / block_threads;

inline Grid block_each(ChunkRange chunks, unsigned threads = block_threads) {
  return {chunks.end - chunks.first, threads};
}

/// Returns this thread's share of the chunk, as indices of the flat buffers' quads.
__device__ inline StridedRange own_quads(const ParameterChunk& chunk) {
  return {static_cast<int>(chunk.first / quad + threadIdx.x), static_cast<int>(chunk.end / quad),
          static_cast<int>(blockDim.x)};
}

/// Rows without padding have whole quads, and only the stem's rows are padded.
__device__ inline bool has_padding(const PackedMatrix& matrix) {
  return matrix.channels != matrix.padded_channels;
}

__device__ inline unsigned padded_index(const PackedMatrix& matrix, unsigned element) {
  return element / matrix.channels * matrix.padded_channels + element % matrix.channels;
}

/// Stores the flat buffers' quad `index`, unless it lies in the gap after the matrix.
template <typename T>
__device__ void store_packed(const PackedMatrix& matrix, unsigned index, const Floats<quad>& values) {
  T* const weights = static_cast<T*>(matrix.weights);
  const unsigned first = index * quad - matrix.range.offset;
  if (!has_padding(matrix)) {
    if (first < matrix.range.size) store(weights, first / quad, values);
    return;
  }
  for (unsigned i = 0; i < quad; ++i) {
    if (first + i < matrix.range.size) narrow(values[i], weights[padded_index(matrix, first + i)]);
  }
}

/// Reads a chunk's gradient, which is in the gradient buffer, in its packed matrix, or the sum of both.
template <typename T>
class ChunkGradient {
 public:
  struct Terms {
    Floats<quad> flat;
    Words<T, quad> packed;
  };

  __device__ ChunkGradient(const FlatBuffers& flat, unsigned chunk_index, const ParameterChunk& chunk)
      : flat_(flat.gradients),
        matrix_(chunk.packed),
        reads_packed_(chunk.kind == ParameterChunk::Kind::matrix &&
                      chunk_index >= flat.packed_gradients.chunks.first &&
                      chunk_index < flat.packed_gradients.chunks.end),
        reads_flat_(!reads_packed_ || flat.packed_gradients.accumulate) {}

  __device__ Terms fetch_quad(unsigned index) const {
    Terms terms{};
    if (reads_flat_) terms.flat = load<quad>(flat_, index);
    if (reads_packed_) terms.packed = fetch_packed(index * quad - matrix_.range.offset);
    return terms;
  }

  static __device__ Floats<quad> sum(const Terms& terms) {
    Floats<quad> result = widen(terms.packed);
    for (int i = 0; i < quad; ++i) result[i] += terms.flat[i];
    return result;
  }

 private:
  /// The gap after the matrix reads as zeros.
  __device__ Words<T, quad> fetch_packed(unsigned first) const {
    const T* const gradient = static_cast<const T*>(matrix_.gradient);
    Words<T, quad> result{};
    if (!has_padding(matrix_))
      return first < matrix_.range.size ? fetch<quad>(gradient, first / quad) : result;
    T elements[quad]{};
    for (unsigned i = 0; i < quad; ++i) {
      if (first + i < matrix_.range.size) elements[i] = gradient[padded_index(matrix_, first + i)];
    }
    memcpy(result.words, elements, sizeof(elements));
    return result;
  }

  const float* flat_;
  PackedMatrix matrix_;
  bool reads_packed_;
  bool reads_flat_;
};

}  // namespace trainer::cuda::kernels

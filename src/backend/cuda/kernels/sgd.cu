// These kernels do SGD and loss scaling on the flat fp32 buffers. They take a matrix's gradient from where
// cuDNN left it, and write its new weights for cuDNN too, so that neither needs a launch of its own.
#include <cfloat>

#include "backend/cuda/kernels/chunks.cuh"
#include "backend/cuda/kernels/reduce.cuh"

namespace trainer::cuda::kernels {
namespace {

/// The growth interval is PyTorch's. The floor keeps a run of NaNs from ending at a scale of zero.
constexpr int steps_before_growth = 2000;
constexpr float min_loss_scale = 1;
constexpr float max_loss_scale = 0x1p24F;

/// Returns the factor that turns a learned parameter's entry in the gradient buffer into Sgd's g.
__device__ float gradient_factor(const FlatBuffers& flat, const Sgd& sgd) {
  return sgd.gradient_scale / flat.state->loss.scale;
}

/// Threads that find an overflow all write the same value, so their race does no harm.
template <typename T>
__global__ void find_overflow(FlatBuffers flat, unsigned first_chunk) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  const ChunkGradient<T> source(flat, first_chunk + blockIdx.x, chunk);
  fetch_ahead<quads_per_thread>(
      own_quads(chunk), [&](int index) { return source.fetch_quad(index); },
      [&](int /*index*/, const auto& fetched) {
        const Floats<quad> gradient = source.sum(fetched);
        for (int i = 0; i < quad; ++i) {
          if (!(fabsf(gradient[i]) <= FLT_MAX)) flat.state->overflowed = 1;
        }
      });
}

/// What a thread fetches for one quad of a learned parameter.
template <typename T>
struct LearnedQuad {
  Floats<quad> weight, momentum;
  typename ChunkGradient<T>::Terms gradient;
};

template <typename T>
__global__ void sum_squares(FlatBuffers flat, unsigned first_chunk, Sgd sgd) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.kind != ParameterChunk::Kind::matrix) return;
  const ChunkGradient<T> source(flat, first_chunk + blockIdx.x, chunk);
  const float scale = gradient_factor(flat, sgd);
  float weights = 0;
  float gradients = 0;
  fetch_ahead<quads_per_thread>(
      own_quads(chunk),
      [&](int index) {
        return LearnedQuad<T>{load<quad>(flat.weights, index), {}, source.fetch_quad(index)};
      },
      [&](int /*index*/, const LearnedQuad<T>& fetched) {
        const Floats<quad> gradient = source.sum(fetched.gradient);
        for (int i = 0; i < quad; ++i) {
          weights += fetched.weight[i] * fetched.weight[i];
          gradients += (scale * gradient[i]) * (scale * gradient[i]);
        }
      });
  weights = reduce(weights, Add{});
  gradients = reduce(gradients, Add{});
  if (threadIdx.x != 0) return;
  flat.lars[first_chunk + blockIdx.x].weight_squares = weights;
  flat.lars[first_chunk + blockIdx.x].gradient_squares = gradients;
}

/// Only the block of each matrix's first chunk has work.
__global__ void compute_trust_ratio(FlatBuffers flat, unsigned first_chunk, Sgd sgd) {
  const unsigned own_chunk = first_chunk + blockIdx.x;
  const ParameterChunk chunk = flat.chunks[own_chunk];
  if (chunk.kind != ParameterChunk::Kind::matrix || chunk.parameter.first != own_chunk) return;
  double weights = 0;
  double gradients = 0;
  for (unsigned other = own_chunk + threadIdx.x; other < chunk.parameter.end; other += reducing_threads) {
    weights += flat.lars[other].weight_squares;
    gradients += flat.lars[other].gradient_squares;
  }
  weights = reduce(weights, Add{});
  gradients = reduce(gradients, Add{});
  if (threadIdx.x == 0) flat.lars[own_chunk].trust = trust_ratio(sgd, sqrt(weights), sqrt(gradients));
}

__device__ void update_running_statistic(const FlatBuffers& flat, const ParameterChunk& chunk,
                                         const Sgd& sgd) {
  for (unsigned index = chunk.first / quad + threadIdx.x; index < chunk.end / quad; index += block_threads) {
    const Floats<quad> batch = load<quad>(flat.gradients, index);
    Floats<quad> running = load<quad>(flat.weights, index);
    for (int i = 0; i < quad; ++i) {
      running[i] += batch_norm_momentum * (sgd.gradient_scale * batch[i] - running[i]);
    }
    store(flat.weights, index, running);
  }
}

template <typename T>
__device__ void sgd_update(const FlatBuffers& flat, const ParameterChunk& chunk,
                           const ChunkGradient<T>& source, const Sgd& sgd) {
  const bool is_matrix_chunk = chunk.kind == ParameterChunk::Kind::matrix;
  const bool lars = sgd.lars_trust != 0;
  const float scale = gradient_factor(flat, sgd);
  const float decay = is_matrix_chunk || sgd.decays_vectors ? sgd.weight_decay : 0;
  // LARS applies the rate before the momentum, and plain SGD after it.
  const float rate_before_momentum =
      lars ? sgd.rate * (is_matrix_chunk ? flat.lars[chunk.parameter.first].trust : 1) : 1;
  const float rate_after_momentum = lars ? 1 : sgd.rate;
  const auto fetch_quad = [&](int index) {
    return LearnedQuad<T>{load<quad>(flat.weights, index), load<quad>(flat.momentum, index),
                          source.fetch_quad(index)};
  };
  fetch_ahead<2>(own_quads(chunk), fetch_quad, [&](int index, const LearnedQuad<T>& fetched) {
    const Floats<quad> gradient = source.sum(fetched.gradient);
    Floats<quad> weight = fetched.weight;
    Floats<quad> momentum = fetched.momentum;
    for (int i = 0; i < quad; ++i) {
      const float direction = rate_before_momentum * (scale * gradient[i] + decay * weight[i]);
      momentum[i] = sgd.momentum * momentum[i] + direction;
      weight[i] -=
          rate_after_momentum * (sgd.nesterov ? direction + sgd.momentum * momentum[i] : momentum[i]);
    }
    store(flat.momentum, index, momentum);
    store(flat.weights, index, weight);
    if (is_matrix_chunk) store_packed<T>(chunk.packed, index, weight);
  });
}

template <typename T>
__global__ void update_chunks(FlatBuffers flat, unsigned first_chunk, Sgd sgd) {
  if (flat.state->overflowed != 0) return;
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.kind == ParameterChunk::Kind::statistic) {
    update_running_statistic(flat, chunk, sgd);
  } else {
    sgd_update(flat, chunk, ChunkGradient<T>(flat, first_chunk + blockIdx.x, chunk), sgd);
  }
}

__global__ void update_loss_scale(LossScaleState* state) {
  LossScale& loss = state->loss;
  if (state->overflowed != 0) {
    loss.scale = fmaxf(loss.scale / 2, min_loss_scale);
    loss.good_steps = 0;
    ++loss.skipped_steps;
  } else if (++loss.good_steps >= steps_before_growth) {
    loss.scale = fminf(loss.scale * 2, max_loss_scale);
    loss.good_steps = 0;
  }
  state->overflowed = 0;
}

__global__ void multiply_quads(float* values, unsigned quads, float factor) {
  const unsigned index = thread_number();
  if (index >= quads) return;
  Floats<quad> product = load<quad>(values, index);
  for (int i = 0; i < quad; ++i) product[i] *= factor;
  store(values, index, product);
}

}  // namespace

void detect_overflow(Queue queue, const FlatBuffers& flat, ChunkRange chunks) {
  with_element_type(flat.precision, [&](auto element) {
    launch(queue, block_each(chunks), find_overflow<decltype(element)>, flat, chunks.first);
  });
}

void sgd_step(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const Sgd& sgd) {
  with_element_type(flat.precision, [&](auto element) {
    using T = decltype(element);
    if (sgd.lars_trust != 0) {
      launch(queue, block_each(chunks, reducing_threads), sum_squares<T>, flat, chunks.first, sgd);
      launch(queue, block_each(chunks, reducing_threads), compute_trust_ratio, flat, chunks.first, sgd);
    }
    launch(queue, block_each(chunks), update_chunks<T>, flat, chunks.first, sgd);
  });
}

void adjust_loss_scale(Queue queue, LossScaleState* state) {
  launch(queue, {1, 1}, update_loss_scale, state);
}

void multiply(Queue queue, float* values, std::size_t count, float factor) {
  launch(queue, thread_each(count / quad), multiply_quads, values, count / quad, factor);
}

}  // namespace trainer::cuda::kernels

// These kernels run the optimiser and loss scaling on the flat fp32 buffers. They take a matrix's gradient
// from where cuDNN left it, and write its new weights for cuDNN too, so that neither needs a launch of its
// own.
#include <cfloat>

#include "backend/cuda/kernels/chunks.cuh"
#include "backend/cuda/kernels/reduce.cuh"
#include "backend/muon.hpp"

namespace trainer::cuda::kernels {
namespace {

/// The growth interval is PyTorch's. The floor keeps a run of NaNs from ending at a scale of zero.
constexpr int steps_before_growth = 2000;
constexpr float min_loss_scale = 1;
constexpr float max_loss_scale = 0x1p24F;

/// Returns the factor that turns a learned parameter's entry in the gradient buffer into UpdateRule's g,
/// before it is clipped.
__device__ float gradient_factor(const FlatBuffers& flat, const UpdateRule& rule) {
  return rule.gradient_scale / flat.state->loss.scale;
}

__device__ float clipping(const FlatBuffers& flat, const UpdateRule& rule) {
  return rule.max_gradient_norm > 0 ? flat.norms[0].clip_factor : 1;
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
__global__ void sum_squares(FlatBuffers flat, unsigned first_chunk, UpdateRule rule) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.kind == ParameterChunk::Kind::statistic) return;
  const ChunkGradient<T> source(flat, first_chunk + blockIdx.x, chunk);
  const float scale = gradient_factor(flat, rule);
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
  flat.norms[first_chunk + blockIdx.x].weight_squares = weights;
  flat.norms[first_chunk + blockIdx.x].gradient_squares = gradients;
}

/// One block sums over all chunks.
__global__ void compute_clip_factor(FlatBuffers flat, ChunkRange chunks, UpdateRule rule) {
  double squares = 0;
#pragma unroll 4
  for (unsigned chunk = chunks.first + threadIdx.x; chunk < chunks.end; chunk += reducing_threads) {
    if (flat.chunks[chunk].kind != ParameterChunk::Kind::statistic)
      squares += flat.norms[chunk].gradient_squares;
  }
  squares = reduce(squares, Add{});
  if (threadIdx.x == 0) flat.norms[0].clip_factor = clip_factor(rule, sqrt(squares));
}

/// Only the block of each matrix's first chunk has work.
__global__ void compute_trust_ratio(FlatBuffers flat, unsigned first_chunk, UpdateRule rule) {
  const unsigned own_chunk = first_chunk + blockIdx.x;
  const ParameterChunk chunk = flat.chunks[own_chunk];
  if (chunk.kind != ParameterChunk::Kind::matrix || chunk.parameter.first != own_chunk) return;
  double weights = 0;
  double gradients = 0;
  for (unsigned other = own_chunk + threadIdx.x; other < chunk.parameter.end; other += reducing_threads) {
    weights += flat.norms[other].weight_squares;
    gradients += flat.norms[other].gradient_squares;
  }
  weights = reduce(weights, Add{});
  gradients = reduce(gradients, Add{});
  if (threadIdx.x == 0)
    flat.norms[own_chunk].trust = trust_ratio(rule, sqrt(weights), clipping(flat, rule) * sqrt(gradients));
}

__device__ void update_running_statistic(const FlatBuffers& flat, const ParameterChunk& chunk,
                                         const UpdateRule& rule) {
  for (unsigned index = chunk.first / quad + threadIdx.x; index < chunk.end / quad; index += block_threads) {
    const Floats<quad> batch = load<quad>(flat.gradients, index);
    Floats<quad> running = load<quad>(flat.weights, index);
    for (int i = 0; i < quad; ++i) {
      running[i] += batch_norm_momentum * (rule.gradient_scale * batch[i] - running[i]);
    }
    store(flat.weights, index, running);
  }
}

template <typename T>
__device__ void sgd_update(const FlatBuffers& flat, const ParameterChunk& chunk,
                           const ChunkGradient<T>& source, const UpdateRule& rule) {
  const bool is_matrix_chunk = chunk.kind == ParameterChunk::Kind::matrix;
  const bool lars = rule.lars_trust != 0;
  const float scale = gradient_factor(flat, rule) * clipping(flat, rule);
  const float decay = is_matrix_chunk || rule.decays_vectors ? rule.weight_decay : 0;
  // LARS applies the rate before the momentum, and plain SGD after it.
  const float rate_before_momentum =
      lars ? rule.rate * (is_matrix_chunk ? flat.norms[chunk.parameter.first].trust : 1) : 1;
  const float rate_after_momentum = lars ? 1 : rule.rate;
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
      momentum[i] = rule.momentum * momentum[i] + direction;
      weight[i] -=
          rate_after_momentum * (rule.nesterov ? direction + rule.momentum * momentum[i] : momentum[i]);
    }
    store(flat.momentum, index, momentum);
    store(flat.weights, index, weight);
    if (is_matrix_chunk) store_packed<T>(chunk.packed, index, weight);
  });
}

template <typename T>
__device__ void adamw_update(const FlatBuffers& flat, const ParameterChunk& chunk,
                             const ChunkGradient<T>& source, const UpdateRule& rule) {
  const bool is_matrix_chunk = chunk.kind == ParameterChunk::Kind::matrix;
  const float scale = gradient_factor(flat, rule) * clipping(flat, rule);
  const float decay = is_matrix_chunk || rule.decays_vectors ? rule.weight_decay : 0;
  const BiasCorrection correction(rule.momentum, rule.adam_step - flat.state->loss.skipped_steps);
  for (unsigned index = chunk.first / quad + threadIdx.x; index < chunk.end / quad; index += block_threads) {
    const Floats<quad> gradient = source.sum(source.fetch_quad(index));
    Floats<quad> weight = load<quad>(flat.weights, index);
    Floats<quad> mean = load<quad>(flat.momentum, index);
    Floats<quad> square = load<quad>(flat.second_moment, index);
    for (int i = 0; i < quad; ++i) {
      const float g = scale * gradient[i];
      mean[i] += (1 - rule.momentum) * (g - mean[i]);
      square[i] += adam_square_share * (g * g - square[i]);
      const float deviation = correction.second * sqrtf(square[i]) + adam_epsilon;
      weight[i] -= rule.rate * (decay * weight[i] + correction.first * mean[i] / deviation);
    }
    store(flat.momentum, index, mean);
    store(flat.second_moment, index, square);
    store(flat.weights, index, weight);
    if (is_matrix_chunk) store_packed<T>(chunk.packed, index, weight);
  }
}

/// Returns what Muon orthogonalises, given g and the momentum after its move.
__device__ float muon_input(const UpdateRule& rule, float g, float momentum) {
  return rule.nesterov ? g + rule.momentum * (momentum - g) : momentum;
}

template <typename T>
__global__ void move_muon_momentum(FlatBuffers flat, unsigned first_chunk, UpdateRule rule) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.muon.direction == nullptr || flat.state->overflowed != 0) return;
  const ChunkGradient<T> source(flat, first_chunk + blockIdx.x, chunk);
  const float scale = gradient_factor(flat, rule) * clipping(flat, rule);
  float squares = 0;
  fetch_ahead<quads_per_thread>(
      own_quads(chunk),
      [&](int index) {
        return LearnedQuad<T>{{}, load<quad>(flat.momentum, index), source.fetch_quad(index)};
      },
      [&](int index, const LearnedQuad<T>& fetched) {
        const Floats<quad> gradient = source.sum(fetched.gradient);
        Floats<quad> momentum = fetched.momentum;
        for (int i = 0; i < quad; ++i) {
          momentum[i] += (1 - rule.momentum) * (scale * gradient[i] - momentum[i]);
          const float input = muon_input(rule, scale * gradient[i], momentum[i]);
          squares += input * input;
        }
        store(flat.momentum, index, momentum);
      });
  squares = reduce(squares, Add{});
  if (threadIdx.x == 0) flat.norms[first_chunk + blockIdx.x].gradient_squares = squares;
}

template <typename T>
__global__ void normalize_muon_momentum(FlatBuffers flat, unsigned first_chunk, UpdateRule rule) {
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.muon.momentum == nullptr || flat.state->overflowed != 0) return;
  float squares = 0;
  for (unsigned other = chunk.parameter.first + threadIdx.x; other < chunk.parameter.end;
       other += reducing_threads)
    squares += flat.norms[other].gradient_squares;
  const float normalization = 1 / fmaxf(sqrtf(reduce(squares, Add{})), muon::least_norm);
  const ChunkGradient<T> source(flat, first_chunk + blockIdx.x, chunk);
  const float scale = gradient_factor(flat, rule) * clipping(flat, rule);
  fetch_ahead<quads_per_thread>(
      own_quads(chunk),
      [&](int index) {
        return LearnedQuad<T>{{}, load<quad>(flat.momentum, index), source.fetch_quad(index)};
      },
      [&](int index, const LearnedQuad<T>& fetched) {
        Floats<quad> values = source.sum(fetched.gradient);
        for (int i = 0; i < quad; ++i)
          values[i] = normalization * muon_input(rule, scale * values[i], fetched.momentum[i]);
        store(static_cast<T*>(chunk.muon.momentum), index - chunk.packed.range.offset / quad, values);
      });
}

template <typename T>
__global__ void add_to_diagonal(Squares squares, float value) {
  const int index = static_cast<int>(thread_number());
  if (index >= squares.count * squares.side) return;
  T& element = static_cast<T*>(squares.data)[index / squares.side * squares.stride +
                                             index % squares.side * (squares.side + std::int64_t{1})];
  narrow(widen(element) + value, element);
}

template <typename T>
__device__ void muon_update(const FlatBuffers& flat, const ParameterChunk& chunk, const UpdateRule& rule) {
  for (unsigned index = chunk.first / quad + threadIdx.x; index < chunk.end / quad; index += block_threads) {
    const Floats<quad> direction =
        load<quad>(static_cast<const T*>(chunk.muon.direction), index - chunk.packed.range.offset / quad);
    Floats<quad> weight = load<quad>(flat.weights, index);
    for (int i = 0; i < quad; ++i)
      weight[i] -= rule.rate * (rule.weight_decay * weight[i] + chunk.muon.direction_scale * direction[i]);
    store(flat.weights, index, weight);
    store_packed<T>(chunk.packed, index, weight);
  }
}

/// A thread reads only the weights that it has just written itself.
__device__ void update_moving_average(const FlatBuffers& flat, const ParameterChunk& chunk, float share) {
  for (unsigned index = chunk.first / quad + threadIdx.x; index < chunk.end / quad; index += block_threads) {
    const Floats<quad> weight = load<quad>(flat.weights, index);
    Floats<quad> average = load<quad>(flat.moving_average, index);
    for (int i = 0; i < quad; ++i) average[i] += share * (weight[i] - average[i]);
    store(flat.moving_average, index, average);
  }
}

template <typename T, bool IsAdamw>
__global__ void update_chunks(FlatBuffers flat, unsigned first_chunk, UpdateRule rule) {
  if (flat.state->overflowed != 0) return;
  const ParameterChunk chunk = flat.chunks[first_chunk + blockIdx.x];
  if (chunk.is_in_head) rule.rate *= rule.head_rate_factor;
  if (chunk.kind == ParameterChunk::Kind::statistic) {
    update_running_statistic(flat, chunk, rule);
  } else if (IsAdamw && chunk.muon.direction != nullptr) {
    muon_update<T>(flat, chunk, rule);
  } else if constexpr (IsAdamw) {
    adamw_update(flat, chunk, ChunkGradient<T>(flat, first_chunk + blockIdx.x, chunk), rule);
  } else {
    sgd_update(flat, chunk, ChunkGradient<T>(flat, first_chunk + blockIdx.x, chunk), rule);
  }
  if (rule.average_share > 0) update_moving_average(flat, chunk, rule.average_share);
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

void compute_norms(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule) {
  with_element_type(flat.precision, [&](auto element) {
    using T = decltype(element);
    const bool lars = rule.lars_trust != 0, clips = rule.max_gradient_norm > 0;
    if (lars || clips)
      launch(queue, block_each(chunks, reducing_threads), sum_squares<T>, flat, chunks.first, rule);
    if (clips) launch(queue, {1, reducing_threads}, compute_clip_factor, flat, chunks, rule);
    if (lars)
      launch(queue, block_each(chunks, reducing_threads), compute_trust_ratio, flat, chunks.first, rule);
  });
}

void update_muon_momenta(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule) {
  with_element_type(flat.precision, [&](auto element) {
    using T = decltype(element);
    for (const auto kernel : {move_muon_momentum<T>, normalize_muon_momentum<T>})
      launch(queue, block_each(chunks, reducing_threads), kernel, flat, chunks.first, rule);
  });
}

void add_to_diagonals(Queue queue, const Squares& squares, float value) {
  with_element_type(squares.precision, [&](auto element) {
    launch(queue, thread_each(std::size_t{1} * squares.count * squares.side),
           add_to_diagonal<decltype(element)>, squares, value);
  });
}

void optimizer_step(Queue queue, const FlatBuffers& flat, ChunkRange chunks, const UpdateRule& rule) {
  with_element_type(flat.precision, [&](auto element) {
    using T = decltype(element);
    launch(queue, block_each(chunks), rule.adam_step > 0 ? update_chunks<T, true> : update_chunks<T, false>,
           flat, chunks.first, rule);
  });
}

void adjust_loss_scale(Queue queue, LossScaleState* state) {
  launch(queue, {1, 1}, update_loss_scale, state);
}

void multiply(Queue queue, float* values, std::size_t count, float factor) {
  launch(queue, thread_each(count / quad), multiply_quads, values, count / quad, factor);
}

}  // namespace trainer::cuda::kernels

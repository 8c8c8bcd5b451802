// SGD and loss scaling on the flat fp32 buffers. A block takes one Piece, so all its threads do the same.
#include <cfloat>

#include "backend/cuda/kernels/reduce.cuh"

namespace trainer::cuda::kernels {
namespace {

static_assert(Parameter::alignment % quad == 0 && Piece::most_elements % quad == 0);

/// The growth interval is PyTorch's. The floor keeps a run of NaNs from ending at a scale of zero.
constexpr int steps_before_growth = 2000;
constexpr float least_scale = 1;
constexpr float greatest_scale = 0x1p24F;

/// What turns a learned parameter's place in the gradient buffer into Sgd's g.
__device__ float unscaling(const FlatBuffers& flat, const Sgd& sgd) {
  return sgd.gradient_scale / flat.state->loss.scale;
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

__global__ void sum_squares(FlatBuffers flat, unsigned first_piece, Sgd sgd) {
  const Piece piece = flat.pieces[first_piece + blockIdx.x];
  if (piece.kind != Piece::Kind::matrix) return;
  const float scale = unscaling(flat, sgd);
  float weights = 0;
  float gradients = 0;
#pragma unroll 4
  for (unsigned index = piece.first / quad + threadIdx.x; index < piece.end / quad;
       index += reducing_threads) {
    const Floats<quad> weight = load<quad>(flat.weights, index);
    const Floats<quad> gradient = load<quad>(flat.gradients, index);
    for (int i = 0; i < quad; ++i) {
      weights += weight[i] * weight[i];
      gradients += (scale * gradient[i]) * (scale * gradient[i]);
    }
  }
  weights = reduce(weights, Add{});
  gradients = reduce(gradients, Add{});
  if (threadIdx.x != 0) return;
  flat.lars[first_piece + blockIdx.x].weight_squares = weights;
  flat.lars[first_piece + blockIdx.x].gradient_squares = gradients;
}

/// Only the block of each matrix's first piece has work.
__global__ void find_trust(FlatBuffers flat, unsigned first_piece, Sgd sgd) {
  const unsigned own = first_piece + blockIdx.x;
  const Piece piece = flat.pieces[own];
  if (piece.kind != Piece::Kind::matrix || piece.parameter.first != own) return;
  double weights = 0;
  double gradients = 0;
  for (unsigned other = own + threadIdx.x; other < piece.parameter.end; other += reducing_threads) {
    weights += flat.lars[other].weight_squares;
    gradients += flat.lars[other].gradient_squares;
  }
  weights = reduce(weights, Add{});
  gradients = reduce(gradients, Add{});
  if (threadIdx.x == 0) flat.lars[own].trust = trust_ratio(sgd, sqrt(weights), sqrt(gradients));
}

__device__ void follow_statistic(const FlatBuffers& flat, const Piece& piece, const Sgd& sgd) {
  for (unsigned index = piece.first / quad + threadIdx.x; index < piece.end / quad; index += block_threads) {
    const Floats<quad> batch = load<quad>(flat.gradients, index);
    Floats<quad> running = load<quad>(flat.weights, index);
    for (int i = 0; i < quad; ++i) {
      running[i] += batch_norm_momentum * (sgd.gradient_scale * batch[i] - running[i]);
    }
    store(flat.weights, index, running);
  }
}

__device__ void descend(const FlatBuffers& flat, const Piece& piece, const Sgd& sgd) {
  const bool matrix = piece.kind == Piece::Kind::matrix;
  const bool lars = sgd.lars_trust != 0;
  const float scale = unscaling(flat, sgd);
  const float decay = matrix || sgd.decays_vectors ? sgd.weight_decay : 0;
  // LARS applies the rate before the momentum, and plain SGD after it.
  const float before = lars ? sgd.rate * (matrix ? flat.lars[piece.parameter.first].trust : 1) : 1;
  const float after = lars ? 1 : sgd.rate;
  for (unsigned index = piece.first / quad + threadIdx.x; index < piece.end / quad; index += block_threads) {
    const Floats<quad> gradient = load<quad>(flat.gradients, index);
    Floats<quad> weight = load<quad>(flat.weights, index);
    Floats<quad> momentum = load<quad>(flat.momentum, index);
    for (int i = 0; i < quad; ++i) {
      const float direction = before * (scale * gradient[i] + decay * weight[i]);
      momentum[i] = sgd.momentum * momentum[i] + direction;
      weight[i] -= after * (sgd.nesterov ? direction + sgd.momentum * momentum[i] : momentum[i]);
    }
    store(flat.momentum, index, momentum);
    store(flat.weights, index, weight);
  }
}

__global__ void update_pieces(FlatBuffers flat, unsigned first_piece, Sgd sgd) {
  if (flat.state->overflowed != 0) return;
  const Piece piece = flat.pieces[first_piece + blockIdx.x];
  if (piece.kind == Piece::Kind::statistic) {
    follow_statistic(flat, piece, sgd);
  } else {
    descend(flat, piece, sgd);
  }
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

__global__ void multiply_quads(float* values, unsigned quads, float factor) {
  const unsigned index = thread_number();
  if (index >= quads) return;
  Floats<quad> product = load<quad>(values, index);
  for (int i = 0; i < quad; ++i) product[i] *= factor;
  store(values, index, product);
}

}  // namespace

void detect_overflow(Queue queue, const FlatBuffers& flat, Range range) {
  launch(queue, thread_each(range.size / quad), find_overflow, flat, range.offset / quad, range.end() / quad);
}

void sgd_step(Queue queue, const FlatBuffers& flat, PieceRange pieces, const Sgd& sgd) {
  const dim3 blocks(pieces.end - pieces.first);
  if (sgd.lars_trust != 0) {
    launch(queue, {blocks, reducing_threads}, sum_squares, flat, pieces.first, sgd);
    launch(queue, {blocks, reducing_threads}, find_trust, flat, pieces.first, sgd);
  }
  launch(queue, {blocks, block_threads}, update_pieces, flat, pieces.first, sgd);
}

void adjust_loss_scale(Queue queue, ScaleState* state) { launch(queue, {1, 1}, next_scale, state); }

void multiply(Queue queue, float* values, std::size_t count, float factor) {
  launch(queue, thread_each(count / quad), multiply_quads, values, count / quad, factor);
}

}  // namespace trainer::cuda::kernels

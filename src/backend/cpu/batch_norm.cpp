#include "backend/cpu/batch_norm.hpp"

#include <array>
#include <cmath>

#include "backend/cpu/vectorize.hpp"

namespace trainer::cpu {
namespace {

using Coefficients = BatchNorm::Coefficients;

/// Where backward learns which outputs ReLU let through. Without a residual it is cheaper to work that out
/// again from `raw`, which is being read anyway.
enum class Mask { none, from_raw, from_output };

/// Each piece of a grid's rows has two partial sums for each channel: a row of firsts, then one of seconds.
constexpr long partial_rows = 2;

/// The tile's mean and its sum of squared deviations. Summing around the first row keeps a large mean from
/// swamping the variance.
TRAINER_VECTORIZED void measure(const float* raw, long channels, const Tile& tile, float* partials) {
  const long columns = tile.columns.size;
  const float* const origin = raw + tile.offset(channels);
  float* const sum = partials;
  float* const squares = partials + channels;
  std::fill_n(sum, columns, 0.0F);
  std::fill_n(squares, columns, 0.0F);
  for (long row = 1; row < tile.rows.size; ++row) {
    const float* const x = origin + row * channels;
#pragma omp simd
    for (long c = 0; c < columns; ++c) {
      const float deviation = x[c] - origin[c];
      sum[c] += deviation;
      squares[c] += deviation * deviation;
    }
  }
#pragma omp simd
  for (long c = 0; c < columns; ++c) {
    const float mean = sum[c] / tile.rows.size;
    squares[c] -= sum[c] * mean;
    sum[c] = origin[c] + mean;
  }
}

TRAINER_VECTORIZED void normalize(const ConvTensors& tensors, const Coefficients& k, bool relu,
                                  const Tile& tile) {
  const long channels = k.mean.size();
  const float *const mean = k.mean.data(), *const gain = k.gain.data(), *const shift = k.shift.data();
  const long begin = tile.columns.begin, end = tile.columns.end();
  // Comparing this way round lets a NaN through, so that the loss shows it.
  const float floor = relu ? 0.0F : -INFINITY;
  for (long row = tile.rows.begin; row < tile.rows.end(); ++row) {
    const float* const x = tensors.raw + row * channels;
    float* const y = tensors.output + row * channels;
    if (tensors.residual != nullptr) {
      const float* const residual = tensors.residual + row * channels;
#pragma omp simd
      for (long c = begin; c < end; ++c) {
        const float value = (x[c] - mean[c]) * gain[c] + shift[c] + residual[c];
        y[c] = value < floor ? floor : value;
      }
    } else {
#pragma omp simd
      for (long c = begin; c < end; ++c) {
        const float value = (x[c] - mean[c]) * gain[c] + shift[c];
        y[c] = value < floor ? floor : value;
      }
    }
  }
}

/// The tile's sums of g and g * (raw - mean). With Mask::from_output it also stores g over `gradient`.
template <Mask Kind>
[[gnu::always_inline]] inline void sum_gradient_rows(const ConvTensors& tensors, float* gradient,
                                                     const Coefficients& k, const Tile& tile,
                                                     float* partials) {
  const long channels = k.mean.size(), begin = tile.columns.begin, columns = tile.columns.size;
  const float *const mean = &k.mean[begin], *const gain = &k.gain[begin], *const shift = &k.shift[begin];
  float* const sum = partials;
  float* const moment = partials + channels;
  std::fill_n(sum, columns, 0.0F);
  std::fill_n(moment, columns, 0.0F);
  for (long row = tile.rows.begin; row < tile.rows.end(); ++row) {
    const float* const x = tensors.raw + row * channels + begin;
    const float* const y = tensors.output + row * channels + begin;
    float* const dy = gradient + row * channels + begin;
#pragma omp simd
    for (long c = 0; c < columns; ++c) {
      const float deviation = x[c] - mean[c];
      float g = dy[c];
      if constexpr (Kind == Mask::from_raw) g = deviation * gain[c] + shift[c] > 0 ? g : 0;
      if constexpr (Kind == Mask::from_output) dy[c] = g = y[c] > 0 ? g : 0;
      sum[c] += g;
      moment[c] += g * deviation;
    }
  }
}

TRAINER_VECTORIZED void sum_gradient(Mask mask, const ConvTensors& tensors, float* gradient,
                                     const Coefficients& k, const Tile& tile, float* partials) {
  if (mask == Mask::none) sum_gradient_rows<Mask::none>(tensors, gradient, k, tile, partials);
  if (mask == Mask::from_raw) sum_gradient_rows<Mask::from_raw>(tensors, gradient, k, tile, partials);
  if (mask == Mask::from_output) sum_gradient_rows<Mask::from_output>(tensors, gradient, k, tile, partials);
}

/// Overwrites `raw` with its gradient.
TRAINER_VECTORIZED void backpropagate(Mask mask, float* raw, const float* gradient, const Coefficients& k,
                                      const Tile& tile) {
  const long channels = k.mean.size(), begin = tile.columns.begin, end = tile.columns.end();
  const float *const mean = k.mean.data(), *const gain = k.gain.data(), *const shift = k.shift.data();
  const float *const slope = k.slope.data(), *const intercept = k.intercept.data();
  const float floor = mask == Mask::from_raw ? 0.0F : -INFINITY;
  for (long row = tile.rows.begin; row < tile.rows.end(); ++row) {
    float* const x = raw + row * channels;
    const float* const dy = gradient + row * channels;
#pragma omp simd
    for (long c = begin; c < end; ++c) {
      const float deviation = x[c] - mean[c];
      const float incoming = dy[c];
      const float g = deviation * gain[c] + shift[c] > floor ? incoming : 0;
      x[c] = g * gain[c] + (deviation * slope[c] + intercept[c]);
    }
  }
}

/// Calls finish(channel, first, second) with the sums of term(first, second, rows, channel) over the pieces
/// of `grid`'s rows, in order and in double precision.
template <typename Term, typename Finish>
void combine(const Workers& workers, const Grid& grid, const Term& term, const Finish& finish) {
  const long channels = grid.columns.total;
  const Split lines{channels, line_floats};
  workers.run(lines.count(), [&](long line, int) {
    const Span span = lines[line];
    std::array<std::array<double, partial_rows>, line_floats> sums{};
    for (long piece = 0; piece < grid.rows.count(); ++piece) {
      const float* const partials = workers.scratch(Scratch::partials) + piece * partial_rows * channels;
      const double rows = grid.rows[piece].size;
      for (long i = 0, c = span.begin; i < span.size; ++i, ++c) {
        const std::array<double, partial_rows> terms = term(partials[c], partials[channels + c], rows, c);
        sums[i][0] += terms[0];
        sums[i][1] += terms[1];
      }
    }
    for (long i = 0; i < span.size; ++i) finish(span.begin + i, sums[i][0], sums[i][1]);
  });
}

void put(float& place, double value, bool add) { place = static_cast<float>(add ? place + value : value); }

}  // namespace

BatchNorm::BatchNorm(Workers& workers, const ConvLayer& layer, const Convolution& convolution)
    : workers_(workers),
      layer_(layer),
      convolution_(convolution),
      produced_(convolution.output_grid()),
      streamed_(streaming_grid(workers, produced_.rows.total, produced_.columns.total)) {
  const long channels = produced_.columns.total;
  const std::vector<float> zeros(channels);
  coefficients_ = {zeros, zeros, zeros, zeros, zeros, zeros};
  workers.reserve(Scratch::partials,
                  std::max(produced_.rows.count(), streamed_.rows.count()) * partial_rows * channels);
}

void BatchNorm::forward(const ConvTensors& tensors, Flat flat, Pass pass) {
  const long channels = produced_.columns.total;
  const float* const filter = flat.weights + layer_.filter.offset;
  const OnTile normalize_tile(
      [&](const Tile& tile) { normalize(tensors, coefficients_, layer_.relu, tile); });
  if (pass.mode == Mode::evaluation) {
    for (long c = 0; c < channels; ++c) {
      set_channel(c, flat.weights[layer_.mean.offset + c], flat.weights[layer_.variance.offset + c], flat);
    }
    convolution_.forward(tensors.input, filter, tensors.raw, normalize_tile);
    return;
  }
  convolution_.forward(tensors.input, filter, tensors.raw, OnTile([&](const Tile& tile) {
                         measure(tensors.raw, channels, tile, partials_of(produced_, tile));
                       }));
  combine_moments(flat, pass.accumulate);
  finish_tiles(workers_, streamed_, normalize_tile);
}

void BatchNorm::backward(const ConvTensors& tensors, float* gradient, Flat flat, Pass pass) {
  const Mask mask = !layer_.relu ? Mask::none : layer_.residual ? Mask::from_output : Mask::from_raw;
  workers_.run(streamed_.count(), [&](long piece, int) {
    const Tile tile = streamed_[piece];
    sum_gradient(mask, tensors, gradient, coefficients_, tile, partials_of(streamed_, tile));
  });
  combine_gradient_sums(flat, pass.accumulate);
  // Last tile first: that end of the tensors is still in cache.
  workers_.run(streamed_.count(), [&](long piece, int) {
    backpropagate(mask, tensors.raw, gradient, coefficients_, streamed_[streamed_.count() - 1 - piece]);
  });
}

void BatchNorm::set_channel(long channel, double mean, double variance, Flat flat) {
  const double inverse_deviation = 1 / std::sqrt(variance + batch_norm_epsilon);
  coefficients_.mean[channel] = static_cast<float>(mean);
  coefficients_.inverse_deviation[channel] = static_cast<float>(inverse_deviation);
  coefficients_.gain[channel] =
      static_cast<float>(flat.weights[layer_.scale.offset + channel] * inverse_deviation);
  coefficients_.shift[channel] = flat.weights[layer_.shift.offset + channel];
}

void BatchNorm::combine_moments(Flat flat, bool accumulate) {
  const double pixels = produced_.rows.total;
  const float* const origin = workers_.scratch(Scratch::partials);  // the first piece's means
  const auto term = [&](double mean, double squares, double rows, long c) {
    const double deviation = mean - origin[c];
    return std::array{rows * deviation, squares + rows * deviation * deviation};
  };
  combine(workers_, produced_, term, [&](long c, double sum, double squares) {
    const double mean = origin[c] + sum / pixels;
    const double spread = std::max(squares - sum * sum / pixels, 0.0);
    set_channel(c, mean, spread / pixels, flat);
    put(flat.gradients[layer_.mean.offset + c], mean, accumulate);
    put(flat.gradients[layer_.variance.offset + c], spread / std::max(pixels - 1, 1.0), accumulate);
  });
}

void BatchNorm::combine_gradient_sums(Flat flat, bool accumulate) {
  const double pixels = streamed_.rows.total;
  const auto term = [](double sum, double moment, double, long) { return std::array{sum, moment}; };
  combine(workers_, streamed_, term, [&](long c, double sum, double moment) {
    Coefficients& k = coefficients_;
    const double scale_gradient = moment * k.inverse_deviation[c];
    k.slope[c] = static_cast<float>(-scale_gradient * k.inverse_deviation[c] * k.gain[c] / pixels);
    k.intercept[c] = static_cast<float>(-sum * k.gain[c] / pixels);
    put(flat.gradients[layer_.scale.offset + c], scale_gradient, accumulate);
    put(flat.gradients[layer_.shift.offset + c], sum, accumulate);
  });
}

float* BatchNorm::partials_of(const Grid& grid, const Tile& tile) const {
  const long piece = tile.rows.begin / grid.rows.size;
  return workers_.scratch(Scratch::partials) + piece * partial_rows * grid.columns.total + tile.columns.begin;
}

}  // namespace trainer::cpu

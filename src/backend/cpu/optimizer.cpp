#include "backend/cpu/optimizer.hpp"

#include "backend/cpu/vectorize.hpp"

namespace trainer::cpu {
namespace {

constexpr long floats_in_piece = 16384;

TRAINER_VECTORIZED void descend(Range range, Sgd sgd, Flat flat, float* momentum) {
  const std::size_t end = range.end();
#pragma omp simd
  for (std::size_t i = range.offset; i < end; ++i) {
    const float gradient = sgd.gradient_scale * flat.gradients[i] + sgd.weight_decay * flat.weights[i];
    momentum[i] = sgd.momentum * momentum[i] + gradient;
    flat.weights[i] -= sgd.rate * momentum[i];
  }
}

void track(Range range, Sgd sgd, Flat flat) {
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    flat.weights[i] += batch_norm_momentum * (sgd.gradient_scale * flat.gradients[i] - flat.weights[i]);
  }
}

}  // namespace

Optimizer::Optimizer(const Workers& workers, const Network& network) : workers_(workers) {
  for (const Parameter& parameter : network.parameters) {
    const Split split = Split::even(parameter.range.size, floats_in_piece, line_floats);
    for (long i = 0; i < split.count(); ++i) {
      const Range range{parameter.range.offset + split[i].begin, static_cast<std::size_t>(split[i].size)};
      pieces_.push_back({range, is_statistic(parameter.role)});
    }
  }
}

void Optimizer::update(Range range, const Sgd& sgd, Flat flat, float* momentum) const {
  const auto offset = [](const Piece& piece) { return piece.range.offset; };
  const auto first = std::ranges::lower_bound(pieces_, range.offset, {}, offset);
  const auto last = std::ranges::lower_bound(pieces_, range.end(), {}, offset);
  workers_.run(last - first, [&](long i, int) {
    if (first[i].is_statistic) {
      track(first[i].range, sgd, flat);
    } else {
      descend(first[i].range, sgd, flat, momentum);
    }
  });
}

}  // namespace trainer::cpu

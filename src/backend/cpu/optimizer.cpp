#include "backend/cpu/optimizer.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace trainer::cpu::HWY_NAMESPACE {
namespace {

/// The gradient's `factor` is LARS's; without it, 1.
void descend(Range range, const Sgd sgd, float factor, const Flat flat) {
  for (std::size_t i = range.offset; i < range.end(); i += lanes) {
    const Vector weight = load(flat.weights + i);
    const Vector gradient = hn::Mul(splat(sgd.gradient_scale), load(flat.gradients + i));
    const Vector pull = hn::Mul(splat(factor), hn::MulAdd(splat(sgd.weight_decay), weight, gradient));
    const Vector momentum = hn::MulAdd(splat(sgd.momentum), load(flat.momentum + i), pull);
    const Vector direction = sgd.nesterov ? hn::MulAdd(splat(sgd.momentum), momentum, pull) : momentum;
    store(momentum, flat.momentum + i);
    store(hn::NegMulAdd(splat(sgd.rate), direction, weight), flat.weights + i);
  }
}

/// In double precision and in one order, so that ranks with vectors of different widths agree to the bit.
double sum_squares(const float* values, std::size_t count) {
  std::array<double, line_floats> sums{};
  for (std::size_t i = 0; i < count; i += line_floats) {
    for (long lane = 0; lane < line_floats; ++lane)
      sums[lane] += static_cast<double>(values[i + lane]) * values[i + lane];
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace
}  // namespace trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::cpu {

HWY_EXPORT(descend);
HWY_EXPORT(sum_squares);

namespace {

constexpr long floats_in_piece = 16384;
static_assert(Parameter::alignment % line_floats == 0);

void track(Range range, const Sgd& sgd, Flat flat) {
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    flat.weights[i] += batch_norm_momentum * (sgd.gradient_scale * flat.gradients[i] - flat.weights[i]);
  }
}

}  // namespace

Optimizer::Optimizer(const Workers& workers, const Network& network) : workers_(workers) {
  for (const Parameter& parameter : network.parameters) {
    const Split split = Split::even(padded(parameter.range.size), floats_in_piece, line_floats);
    for (long i = 0; i < split.count(); ++i) {
      const Range range{parameter.range.offset + split[i].begin, static_cast<std::size_t>(split[i].size)};
      pieces_.push_back({range, parameter.role, i + 1 == split.count()});
    }
  }
}

void Optimizer::update(Range range, const Sgd& sgd, Flat flat) {
  const auto offset = [](const Piece& piece) { return piece.range.offset; };
  const std::span pieces(std::ranges::lower_bound(pieces_, range.offset, {}, offset),
                         std::ranges::lower_bound(pieces_, range.end(), {}, offset));
  const bool lars = sgd.lars_trust > 0;
  if (lars) find_trust(pieces, sgd, flat);
  // Neighbouring pieces keep the hardware's prefetcher streaming.
  workers_.run_each(std::ssize(pieces), 16, [&](long i) {
    const Piece& piece = pieces[i];
    if (is_statistic(piece.role)) return track(piece.range, sgd, flat);
    Sgd own = sgd;
    own.weight_decay = sgd.decay_of(piece.role);
    if (lars) own.rate = 1;
    HWY_DYNAMIC_DISPATCH(descend)(piece.range, own, lars ? sgd.rate * piece.trust : 1, flat);
  });
}

void Optimizer::find_trust(std::span<Piece> pieces, const Sgd& sgd, Flat flat) const {
  workers_.run(std::ssize(pieces), [&](long i, int) {
    const Range range = pieces[i].range;
    pieces[i].squares = {HWY_DYNAMIC_DISPATCH(sum_squares)(flat.weights + range.offset, range.size),
                         HWY_DYNAMIC_DISPATCH(sum_squares)(flat.gradients + range.offset, range.size)};
  });
  while (!pieces.empty()) {
    const auto parameter =
        pieces.first(std::ranges::find(pieces, true, &Piece::ends_parameter) - pieces.begin() + 1);
    pieces = pieces.subspan(parameter.size());
    if (!is_matrix(parameter.front().role)) continue;
    double weights = 0, gradients = 0;
    for (const Piece& piece : parameter) {
      weights += piece.squares[0];
      gradients += piece.squares[1];
    }
    const double trust = trust_ratio(sgd, std::sqrt(weights), sgd.gradient_scale * std::sqrt(gradients));
    for (Piece& piece : parameter) piece.trust = static_cast<float>(trust);
  }
}

}  // namespace trainer::cpu
#endif

#include "backend/cpu/partials.hpp"

#include <stdexcept>
#include <utility>

namespace trainer::cpu {
namespace {

long floats_for(long parts, long channels) {
  return parts * 2 * padded(channels) * sizeof(double) / sizeof(float);
}

}  // namespace

void Partials::reserve(Workers& workers, long parts, long channels) {
  workers.reserve(Scratch::partials, floats_for(parts, channels));
}

double* Partials::of(long part) {
  if (floats_for(part + 1, channels_) > workers_.reserved(Scratch::partials)) {
    throw std::logic_error("an operation did not reserve its partial sums");
  }
  for (long seen = parts_; seen <= part && !parts_.compare_exchange_weak(seen, part + 1);) {
  }
  return reinterpret_cast<double*>(workers_.scratch(Scratch::partials)) + part * 2 * channels_;
}

void Partials::collect(std::span<double> totals) {
  const long parts = parts_, used = std::ssize(totals) / 2;
  const Split lines = Split::into(channels_, workers_.threads(), line_floats);
  workers_.run(2 * lines.count(), [&](long piece, int) {
    const long half = piece % 2;
    const Span span = lines[piece / 2];
    double* const sums = of(0) + half * channels_;
    // The next operation needs zeros again.
    for (long part = 1; part < parts; ++part) {
      double* const terms = sums + part * 2 * channels_;
      for (long c = span.begin; c < span.end(); ++c) sums[c] += std::exchange(terms[c], 0);
    }
    for (long c = span.begin; c < std::min(span.end(), used); ++c) totals[half * used + c] += sums[c];
    std::fill_n(sums + span.begin, span.size, 0);
  });
}

}  // namespace trainer::cpu

#include "backend/cpu/layers/optimizer.hpp"

#include <cmath>
#include <utility>

#include "backend/cpu/layers/update_kernels.hpp"

namespace trainer::cpu {
namespace {

static_assert(Parameter::alignment % cache_line_floats == 0);

void update_running_statistic(Range range, const UpdateRule& rule, FlatBuffers buffers) {
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    buffers.weights[i] +=
        batch_norm_momentum * (rule.gradient_scale * buffers.gradients[i] - buffers.weights[i]);
  }
}

void update_moving_average(Range range, float share, FlatBuffers buffers) {
  for (std::size_t i = range.offset; i < range.end(); ++i)
    buffers.moving_average[i] += share * (buffers.weights[i] - buffers.moving_average[i]);
}

}  // namespace

Optimizer::Optimizer(ThreadTeam& team, const Plan& plan)
    : team_(team), node_(plan.node_group), muon_(team, plan) {
  for (const Parameter& parameter : plan.network.parameters) {
    std::optional<std::size_t> muon_filter;
    for (std::size_t i = 0; i < muon_.filters().size(); ++i) {
      if (muon_.filters()[i].range.offset == parameter.range.offset) muon_filter = i;
    }
    for (const Range& range : parameter.chunks()) {
      if (node_ != nullptr && !node_->owns(range)) continue;
      chunks_.push_back({range, parameter.role, range.end() >= parameter.range.end(),
                         range.offset - parameter.range.offset, muon_filter});
    }
  }
}

void Optimizer::update(Range range, const UpdateRule& rule, FlatBuffers buffers) {
  const auto offset = [](const Chunk& chunk) { return chunk.range.offset; };
  const std::span chunks(std::ranges::lower_bound(chunks_, range.offset, {}, offset),
                         std::ranges::lower_bound(chunks_, range.end(), {}, offset));
  const bool lars = rule.lars_trust > 0, clips = rule.max_gradient_norm > 0;
  if (lars || clips) sum_chunks_squares(chunks, rule, buffers);
  UpdateRule clipped = rule;
  if (clips) {
    clipped.gradient_scale *=
        static_cast<float>(clip_factor(rule, rule.gradient_scale * learned_gradient_norm(chunks)));
  }
  if (lars) compute_trust_ratios(chunks, clipped);
  if (!muon_.filters().empty()) compute_muon_directions(chunks, clipped, buffers);
  // Giving a thread neighbouring chunks keeps the hardware prefetcher streaming.
  team_.parallel_for_chunked(std::ssize(chunks), 16, [&](long i) {
    const Chunk& chunk = chunks[i];
    UpdateRule own = clipped;
    own.rate = rule.rate_of(chunk.role);
    own.weight_decay = rule.decay_of(chunk.role);
    if (is_statistic(chunk.role)) {
      update_running_statistic(chunk.range, rule, buffers);
    } else if (chunk.muon_filter) {
      apply_muon_direction(chunk, *chunk.muon_filter, own, buffers);
    } else if (rule.adam_step > 0) {
      adamw_update(chunk.range, own, buffers);
    } else {
      const float factor = lars ? std::exchange(own.rate, 1) * chunk.trust : 1;
      sgd_update(chunk.range, own, factor, buffers);
    }
    if (rule.average_share > 0) update_moving_average(chunk.range, rule.average_share, buffers);
  });
}

void Optimizer::sum_chunks_squares(std::span<Chunk> chunks, const UpdateRule& rule,
                                   FlatBuffers buffers) const {
  team_.parallel_for(std::ssize(chunks), [&](long i, int) {
    const Range range = chunks[i].range;
    if (rule.lars_trust > 0)
      chunks[i].weight_squares = sum_squares(buffers.weights + range.offset, range.size);
    chunks[i].gradient_squares = sum_squares(buffers.gradients + range.offset, range.size);
  });
}

void Optimizer::compute_muon_directions(std::span<Chunk> chunks, const UpdateRule& rule,
                                        FlatBuffers buffers) {
  team_.parallel_for_chunked(std::ssize(chunks), 16, [&](long i) {
    Chunk& chunk = chunks[i];
    if (!chunk.muon_filter) return;
    float* momentum = muon_.momentum(*chunk.muon_filter);
    if (momentum != nullptr) momentum += chunk.offset_in_parameter;
    muon_momentum(chunk.range, rule, buffers, momentum);
    chunk.gradient_squares = momentum != nullptr ? sum_squares(momentum, chunk.range.size) : 0;
  });
  double squares = 0;
  for (const Chunk& chunk : chunks) {
    if (!chunk.muon_filter) continue;
    squares += chunk.gradient_squares;
    if (chunk.ends_parameter)
      muon_.set_momentum_norm(*chunk.muon_filter, std::sqrt(std::exchange(squares, 0)));
  }
  muon_.compute();
}

void Optimizer::apply_muon_direction(const Chunk& chunk, std::size_t filter, const UpdateRule& rule,
                                     FlatBuffers buffers) const {
  Tensor direction = muon_.direction(filter);
  direction.data = direction.at(0, static_cast<long>(chunk.offset_in_parameter));
  muon_update(chunk.range, rule, direction, muon_.filters()[filter].direction_scale(), buffers);
}

double Optimizer::learned_gradient_norm(std::span<const Chunk> chunks) const {
  double squares = 0;
  for (const Chunk& chunk : chunks) {
    if (!is_statistic(chunk.role)) squares += chunk.gradient_squares;
  }
  return std::sqrt(node_ != nullptr ? node_->sum(squares) : squares);
}

void Optimizer::compute_trust_ratios(std::span<Chunk> chunks, const UpdateRule& rule) {
  while (!chunks.empty()) {
    const auto parameter =
        chunks.first(std::ranges::find(chunks, true, &Chunk::ends_parameter) - chunks.begin() + 1);
    chunks = chunks.subspan(parameter.size());
    if (!is_matrix(parameter.front().role)) continue;
    double weights = 0, gradients = 0;
    for (const Chunk& chunk : parameter) {
      weights += chunk.weight_squares;
      gradients += chunk.gradient_squares;
    }
    const double trust = trust_ratio(rule, std::sqrt(weights), rule.gradient_scale * std::sqrt(gradients));
    for (Chunk& chunk : parameter) chunk.trust = static_cast<float>(trust);
  }
}

}  // namespace trainer::cpu

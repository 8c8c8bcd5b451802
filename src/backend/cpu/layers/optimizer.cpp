#include "backend/cpu/layers/optimizer.hpp"

#include <cmath>

#include "backend/cpu/layers/sgd_update.hpp"

namespace trainer::cpu {
namespace {

constexpr long max_chunk_floats = 16384;
static_assert(Parameter::alignment % cache_line_floats == 0);

void update_running_statistic(Range range, const Sgd& sgd, FlatBuffers buffers) {
  for (std::size_t i = range.offset; i < range.end(); ++i) {
    buffers.weights[i] +=
        batch_norm_momentum * (sgd.gradient_scale * buffers.gradients[i] - buffers.weights[i]);
  }
}

}  // namespace

Optimizer::Optimizer(const ThreadTeam& team, const Network& network) : team_(team) {
  for (const Parameter& parameter : network.parameters) {
    const Partition partition =
        Partition::by_size(padded(parameter.range.size), max_chunk_floats, cache_line_floats);
    for (long i = 0; i < partition.count(); ++i) {
      const Range range{parameter.range.offset + partition[i].begin,
                        static_cast<std::size_t>(partition[i].size)};
      chunks_.push_back({range, parameter.role, i + 1 == partition.count()});
    }
  }
}

void Optimizer::update(Range range, const Sgd& sgd, FlatBuffers buffers) {
  const auto offset = [](const Chunk& chunk) { return chunk.range.offset; };
  const std::span chunks(std::ranges::lower_bound(chunks_, range.offset, {}, offset),
                         std::ranges::lower_bound(chunks_, range.end(), {}, offset));
  const bool lars = sgd.lars_trust > 0;
  if (lars) compute_trust_ratios(chunks, sgd, buffers);
  // Giving a thread neighbouring chunks keeps the hardware prefetcher streaming.
  team_.parallel_for_chunked(std::ssize(chunks), 16, [&](long i) {
    const Chunk& chunk = chunks[i];
    if (is_statistic(chunk.role)) return update_running_statistic(chunk.range, sgd, buffers);
    Sgd chunk_sgd = sgd;
    chunk_sgd.weight_decay = sgd.decay_of(chunk.role);
    if (lars) chunk_sgd.rate = 1;
    sgd_update(chunk.range, chunk_sgd, lars ? sgd.rate * chunk.trust : 1, buffers);
  });
}

void Optimizer::compute_trust_ratios(std::span<Chunk> chunks, const Sgd& sgd, FlatBuffers buffers) const {
  team_.parallel_for(std::ssize(chunks), [&](long i, int) {
    const Range range = chunks[i].range;
    chunks[i].weight_squares = sum_squares(buffers.weights + range.offset, range.size);
    chunks[i].gradient_squares = sum_squares(buffers.gradients + range.offset, range.size);
  });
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
    const double trust = trust_ratio(sgd, std::sqrt(weights), sgd.gradient_scale * std::sqrt(gradients));
    for (Chunk& chunk : parameter) chunk.trust = static_cast<float>(trust);
  }
}

}  // namespace trainer::cpu

#include "backend/cpu/layers/activations.hpp"

namespace trainer::cpu {
namespace {

/// Returns the size of the largest tensor that its readers may still find in cache. Where the team spans
/// several last-level caches, a reader is seldom on the writer's, so only a core's share counts.
long cached_bytes(const ThreadTeam& team) {
  const Processor& processor = team.processor();
  const long cores = team.threads() <= processor.cores_per_last_level ? team.threads() : 1;
  return processor.last_level_bytes / processor.cores_per_last_level * cores;
}

}  // namespace

Activations::Activations(const ThreadTeam& team, const Network& network, const ExecutionPlan& execution)
    : execution_(execution),
      layout_(plan_activation_layout(network, execution)),
      cached_bytes_(cached_bytes(team)) {}

Tensor Activations::tensor(const Activation& x, std::size_t offset) const {
  const long channels = padded(x.shape.channels);
  const long bytes = execution_.batch * x.shape.pixels() * channels * bytes_of(execution_.type);
  return {arena_ + offset, channels, execution_.type, bytes > cached_bytes_};
}

}  // namespace trainer::cpu

#include "comm/averaging.hpp"

#include <array>

namespace trainer::comm {
namespace {

void agree_on_loss_scale(Backend& backend, Communicator& ranks) {
  const LossScale own = backend.loss_scale();
  if (own.scale == 0) return;
  std::array<double, 3> least{own.scale, 1.0 * own.good_steps, -1.0 * own.skipped_steps};
  ranks.minimum(least);
  backend.set_loss_scale(
      {static_cast<float>(least[0]), static_cast<int>(least[1]), -static_cast<int>(least[2])});
}

}  // namespace

void average_replicas(Backend& backend, Exchange& exchange, Communicator& ranks) {
  constexpr std::array buffers{Buffer::weights, Buffer::momentum};
  const std::size_t buckets = exchange.buckets().size();
  for (const Buffer buffer : buffers) {
    for (std::size_t bucket = 0; bucket < buckets; ++bucket) exchange.start(bucket, backend.data(buffer));
  }
  for (const Buffer buffer : buffers) {
    for (std::size_t bucket = 0; bucket < buckets; ++bucket) exchange.wait();
    backend.rescale(buffer, exchange.scale());
  }
  agree_on_loss_scale(backend, ranks);
}

}  // namespace trainer::comm

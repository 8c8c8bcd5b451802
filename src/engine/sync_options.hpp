// Translates the options for the exchange of gradients into the terms of comm/.
#pragma once

#include "comm/sync/gradient_sync.hpp"
#include "config/config.hpp"

namespace trainer {

inline std::size_t megabytes_to_bytes(double megabytes) {
  return static_cast<std::size_t>(megabytes * (1 << 20));
}

inline comm::SyncOptions sync_options(const CommunicationOptions& options) {
  comm::SyncOptions sync{.exchange = {.bucket_bytes = megabytes_to_bytes(options.fusion_threshold_mb()),
                                      .algorithm = options.algorithm(),
                                      .predivide = static_cast<float>(options.predivide_factor()),
                                      .adasum = options.use_adasum()},
                         .sync_batch_norm = options.sync_batch_norm()};
  if (options.fp16_allreduce()) sync.exchange.wire = comm::DataType::fp16;
  if (options.bf16_allreduce()) sync.exchange.wire = comm::DataType::bf16;
  if (options.average_every() > 0) sync.average_every = options.average_every();
  sync.outer_momentum = static_cast<float>(options.outer_momentum());
  if (sync.outer_momentum > 0) sync.exchange.wire = comm::DataType::bf16;
  return sync;
}

inline comm::SyncOptions training_sync_options(const Config& config) {
  comm::SyncOptions sync = sync_options(config.communication);
  sync.updates_at_once =
      config.optimizer.clip_grad_norm() > 0 || config.optimizer.kind() == OptimizerKind::muon;
  return sync;
}

}  // namespace trainer

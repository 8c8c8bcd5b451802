#include "step_count.hpp"

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/runtime/tiling.hpp"
#include "backend/walker.hpp"
#include "comm/buckets.hpp"
#include "config/options.hpp"
#include "engine/sync_options.hpp"
#include "model/resnet.hpp"

namespace trainer::cpu {
namespace {

constexpr Processor genoa{.second_level_bytes = 1 << 20,
                          .last_level_bytes = 32 << 20,
                          .cores_per_last_level = 8,
                          .has_spare_adders = true};

}  // namespace

TrafficCounter::Totals count_step(const CountedStep& step, Caches caches) {
  const long cache_count = ceil_div(step.threads, genoa.cores_per_last_level);
  const long pooled = caches == Caches::pooled ? cache_count : 1;
  TrafficCounter& counter = TrafficCounter::instance();
  counter.reset(cache_count / pooled, pooled * genoa.last_level_bytes);

  const Network network = build_network(find_model("resnet50"), step.image_size, 200);
  const auto backend =
      make_backend({network, step.batch, 0, step.precision}, step.threads, ConvAlgorithm::fused, genoa);
  // A batch without images is filled with zeros, by no kernel, so its bytes are counted here.
  walk_forward(network, backend->compute(), {}, {});
  counter.add_bytes(2.0 * step.batch * network.image().size() * sizeof(float));
  walk_backward(network, backend->compute(), {});
  const double bucket_megabytes = CommunicationOptions().fusion_threshold_mb();
  for (const Bucket& bucket : plan_buckets(network, megabytes_to_bytes(bucket_megabytes))) {
    backend->parameters().update(bucket.range, {});
  }
  return counter.totals();
}

}  // namespace trainer::cpu

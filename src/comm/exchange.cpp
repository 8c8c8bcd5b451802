#include "comm/exchange.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "comm/adasum.hpp"

namespace trainer::comm {

Exchange::PackPlan::PackPlan(const Topology& topology, const Network& network, const ExchangeOptions& options,
                             const SharedNode* node)
    : packs(!options.is_plain() ||
            (node != nullptr && topology.node_ranks().size() < topology.nodes.size())) {
  const auto reserve = [&](std::size_t count, DataType type) {
    if (packs) wire_bytes = std::max(wire_bytes, count * size_of(type));
    recv_buffer_bytes =
        std::max(recv_buffer_bytes, Allreduce::recv_buffer_size(topology, count) * size_of(type));
  };
  const auto pack_range = [&](Range range, bool of_statistics) {
    PackedBucket packed{chunks.size()};
    for (const Parameter& parameter : network.parameters) {
      const bool inside = parameter.range.offset >= range.offset && parameter.range.offset < range.end();
      if (!inside || (is_statistic(parameter.role) && !options.is_plain()) != of_statistics) continue;
      const std::vector<Range> parts = parameter.chunks();
      const int begin = static_cast<int>(chunks.size() - packed.first_chunk);
      for (const Range& part : parts) {
        const std::size_t size = node == nullptr || node->owns(part) ? part.size : 0;
        chunks.push_back({part.offset, packed.count, size, begin, begin + static_cast<int>(parts.size())});
        packed.count += size;
        packed.count_with_others += part.size;
      }
    }
    packed.chunks = static_cast<int>(chunks.size() - packed.first_chunk);
    max_chunks = std::max<std::size_t>(max_chunks, packed.chunks);
    return packed;
  };

  std::size_t largest = 0;
  for (const Bucket& bucket : plan_buckets(network, options.bucket_bytes)) {
    buckets.push_back(pack_range(bucket.range, false));
    largest = std::max(largest, buckets.back().count);
  }
  reserve(largest, options.wire);
  statistics = pack_range(network.trained(), true);
  reserve(statistics.count, DataType::fp32);
}

Exchange::Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options,
                   SharedNode* node)
    : fabric_(fabric),
      node_(node),
      topology_(std::move(topology)),
      options_(options),
      buckets_(plan_buckets(network, options.bucket_bytes)),
      plan_(topology_, network, options, node),
      allreduce_(fabric, topology_, options.algorithm, /*between_nodes=*/node != nullptr) {
  for (LaneBuffers& scratch : scratch_) {
    scratch = {fabric.allocate(plan_.wire_bytes), fabric.allocate(plan_.recv_buffer_bytes),
               fabric.allocate(plan_.max_chunks * sizeof(std::uint32_t)),
               fabric.allocate(2 * plan_.max_chunks * sizeof(DotProducts))};
  }
  if (!plan_.packs) return;
  chunks_ = fabric.allocate(plan_.chunks.size() * sizeof(TensorChunk));
  fabric.copy(chunks_.get(), plan_.chunks.data(), plan_.chunks.size() * sizeof(TensorChunk));
}

std::size_t Exchange::bytes_needed(const Topology& topology, const Network& network,
                                   const ExchangeOptions& options) {
  const PackPlan plan(topology, network, options);
  return Fabric::lanes * (plan.wire_bytes + plan.recv_buffer_bytes) +
         (plan.packs ? plan.chunks.size() * sizeof(TensorChunk) : 0);
}

std::size_t Exchange::wire_bytes(std::size_t bucket) const {
  return plan_.buckets.at(bucket).count_with_others * size_of(options_.wire) +
         (bucket == 0 ? plan_.statistics.count_with_others * sizeof(float) : 0);
}

std::vector<Range> Exchange::summed_ranges(std::size_t bucket) const {
  if (node_ == nullptr) return {buckets_[bucket].range};
  std::vector<Range> ranges;
  for (const TensorChunk& chunk : chunks_of(plan_.buckets[bucket]))
    ranges.push_back({chunk.flat, chunk.size});
  return ranges;
}

void Exchange::start(std::size_t bucket, float* flat) {
  if (node_ == nullptr) return start_tasks(bucket, flat);
  arrivals_.push_back({bucket, node_->arrive()});
}

void Exchange::sum_node() {
  const auto [bucket, point] = arrivals_.front();
  arrivals_.pop_front();
  node_->wait_for_all(point);
  if (bucket == 0) node_->sum_gradients(chunks_of(plan_.statistics));
  node_->sum_gradients(chunks_of(plan_.buckets[bucket]));
  start_tasks(bucket, node_->data(Buffer::gradients));
}

void Exchange::start_tasks(std::size_t bucket, float* flat) {
  if (bucket == 0 && plan_.statistics.chunks > 0) {
    fabric_.start({"statistics", -1, plan_.statistics.count_with_others * sizeof(float)},
                  [&](Task& task) { reduce_statistics(task, flat); });
    tasks_.push_back(true);
  }
  tasks_.push_back(false);
  const PackedBucket& packed = plan_.buckets.at(bucket);
  const TaskLabel label{options_.adasum ? "adasum" : "allreduce", static_cast<int>(bucket),
                        packed.count_with_others * size_of(options_.wire)};
  fabric_.start(label, [&](Task& task) {
    if (plan_.packs) return reduce_learned(task, packed, flat);
    allreduce_.sum(task, {flat + buckets_[bucket].range.offset, packed.count},
                   scratch_[task.lane()].recv_buffer.get());
  });
}

bool Exchange::is_ready() {
  if (tasks_.empty() || !fabric_.is_ready()) return false;
  if (!tasks_.front()) return true;
  wait_for_task();
  return fabric_.is_ready();
}

void Exchange::wait() {
  while (!arrivals_.empty() && !is_ready()) sum_node();
  if (tasks_.front()) wait_for_task();
  wait_for_task();
}

void Exchange::wait_for_task() {
  fabric_.wait();
  tasks_.pop_front();
}

PackArgs Exchange::packing(const Task& task, const PackedBucket& packed, float* flat, DataType type) const {
  const LaneBuffers& scratch = scratch_[task.lane()];
  return {.chunks = {static_cast<const TensorChunk*>(chunks_.get()) + packed.first_chunk, packed.chunks},
          .flat = flat,
          .wire = {scratch.wire.get(), packed.count, type},
          .factor = 1 / options_.predivide,
          .abs_max = static_cast<std::uint32_t*>(scratch.abs_max.get()),
          .headroom_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(topology_.size() - 1)))};
}

void Exchange::reduce_statistics(Task& task, float* flat) const {
  PackArgs all = packing(task, plan_.statistics, flat, DataType::fp32);
  task.compute(PackTensors{all});
  allreduce_.sum(task, all.wire, scratch_[task.lane()].recv_buffer.get());
  all.factor = options_.adasum ? 1.0F / topology_.size() : 1;
  task.compute(UnpackTensors{all});
}

void Exchange::reduce_learned(Task& task, const PackedBucket& packed, float* flat) const {
  const LaneBuffers& scratch = scratch_[task.lane()];
  PackArgs bucket = packing(task, packed, flat, options_.wire);
  if (options_.wire == DataType::fp16) {
    task.compute(FindAbsMax{bucket});
    task.maximum(bucket.abs_max, packed.chunks);
  }
  task.compute(PackTensors{bucket});
  if (options_.adasum) {
    adasum(task, topology_, bucket.chunks, bucket.wire,
           {scratch.recv_buffer.get(), static_cast<DotProducts*>(scratch.dots.get())});
  } else {
    allreduce_.sum(task, bucket.wire, scratch.recv_buffer.get());
  }
  bucket.factor = 1;
  task.compute(UnpackTensors{bucket});
}

}  // namespace trainer::comm

#include "comm/exchange.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "comm/adasum.hpp"

namespace trainer::comm {
namespace {

/// Appends the chunks of a tensor, including its zero padding, to a wire buffer that has `count` elements.
void append_chunks(Range tensor, std::size_t first_chunk, std::size_t& count,
                   std::vector<TensorChunk>& chunks) {
  const std::size_t size =
      (tensor.size + Parameter::alignment - 1) / Parameter::alignment * Parameter::alignment;
  const int begin = static_cast<int>(chunks.size() - first_chunk);
  const int end = begin + static_cast<int>((size + TensorChunk::max_size - 1) / TensorChunk::max_size);
  for (std::size_t done = 0; done < size; done += TensorChunk::max_size) {
    chunks.push_back(
        {tensor.offset + done, count + done, std::min(TensorChunk::max_size, size - done), begin, end});
  }
  count += size;
}

}  // namespace

Exchange::PackPlan::PackPlan(const Topology& topology, const Network& network,
                             const ExchangeOptions& options) {
  const auto reserve = [&](std::size_t count, DataType type) {
    if (!options.is_plain()) wire_bytes = std::max(wire_bytes, count * size_of(type));
    recv_buffer_bytes =
        std::max(recv_buffer_bytes, Allreduce::recv_buffer_size(topology, count) * size_of(type));
  };
  const auto pack_range = [&](Range range, bool of_statistics) {
    PackedBucket packed{chunks.size()};
    for (const Parameter& parameter : network.parameters) {
      const bool inside = parameter.range.offset >= range.offset && parameter.range.offset < range.end();
      if (inside && is_statistic(parameter.role) == of_statistics) {
        append_chunks(parameter.range, packed.first_chunk, packed.count, chunks);
      }
    }
    packed.chunks = static_cast<int>(chunks.size() - packed.first_chunk);
    max_chunks = std::max<std::size_t>(max_chunks, packed.chunks);
    return packed;
  };

  std::size_t largest = 0;
  for (const Bucket& bucket : plan_buckets(network, options.bucket_bytes)) {
    buckets.push_back(options.is_plain() ? PackedBucket{.count = bucket.range.size}
                                         : pack_range(bucket.range, false));
    largest = std::max(largest, buckets.back().count);
  }
  reserve(largest, options.wire);
  if (!options.is_plain()) statistics = pack_range(network.trained(), true);
  reserve(statistics.count, DataType::fp32);
}

Exchange::Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options)
    : fabric_(fabric),
      topology_(std::move(topology)),
      options_(options),
      buckets_(plan_buckets(network, options.bucket_bytes)),
      plan_(topology_, network, options),
      allreduce_(fabric, topology_, options.algorithm) {
  for (LaneBuffers& scratch : scratch_) {
    scratch = {fabric.allocate(plan_.wire_bytes), fabric.allocate(plan_.recv_buffer_bytes),
               fabric.allocate(plan_.max_chunks * sizeof(std::uint32_t)),
               fabric.allocate(2 * plan_.max_chunks * sizeof(DotProducts))};
  }
  if (plan_.chunks.empty()) return;
  chunks_ = fabric.allocate(plan_.chunks.size() * sizeof(TensorChunk));
  fabric.copy(chunks_.get(), plan_.chunks.data(), plan_.chunks.size() * sizeof(TensorChunk));
}

std::size_t Exchange::bytes_needed(const Topology& topology, const Network& network,
                                   const ExchangeOptions& options) {
  const PackPlan plan(topology, network, options);
  return Fabric::lanes * (plan.wire_bytes + plan.recv_buffer_bytes) +
         plan.chunks.size() * sizeof(TensorChunk);
}

std::size_t Exchange::wire_bytes(std::size_t bucket) const {
  return plan_.buckets.at(bucket).count * size_of(options_.wire) +
         (bucket == 0 ? plan_.statistics.count * sizeof(float) : 0);
}

void Exchange::start(std::size_t bucket, float* flat) {
  if (bucket == 0 && plan_.statistics.count > 0) {
    if (statistics_pending_)
      throw std::logic_error("the first bucket of the last exchange is still under way");
    fabric_.start({"statistics", -1, plan_.statistics.count * sizeof(float)},
                  [&](Task& task) { reduce_statistics(task, flat); });
    statistics_pending_ = true;
  }
  const PackedBucket& packed = plan_.buckets.at(bucket);
  const TaskLabel label{options_.adasum ? "adasum" : "allreduce", static_cast<int>(bucket),
                        packed.count * size_of(options_.wire)};
  fabric_.start(label, [&](Task& task) {
    if (!options_.is_plain()) return reduce_learned(task, packed, flat);
    allreduce_.sum(task, {flat + buckets_[bucket].range.offset, packed.count},
                   scratch_[task.lane()].recv_buffer.get());
  });
}

bool Exchange::is_ready() {
  if (statistics_pending_ && fabric_.is_ready()) {
    fabric_.wait();
    statistics_pending_ = false;
  }
  return !statistics_pending_ && fabric_.is_ready();
}

void Exchange::wait() {
  if (std::exchange(statistics_pending_, false)) fabric_.wait();
  fabric_.wait();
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

#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "comm/allreduce.hpp"
#include "comm/buckets.hpp"
#include "comm/shared_node.hpp"

namespace trainer::comm {

struct ExchangeOptions {
  std::size_t bucket_bytes = 0;  ///< The size is counted in fp32, whatever the wire type.
  AllreduceAlgorithm algorithm = AllreduceAlgorithm::automatic;
  DataType wire = DataType::fp32;
  /// Values are divided by this before they are summed.
  float predivide = 1;
  bool adasum = false;

  /// Returns whether buckets are summed in place, without packing.
  bool is_plain() const { return wire == DataType::fp32 && predivide == 1 && !adasum; }
};

/// Reduces a flat buffer over all ranks, bucket by bucket and in the background, to the same bits on each.
///
/// Unless the sum is plain, a bucket's learned tensors are packed into a wire buffer. Batch norm's statistics
/// are not gradients, so they are then sent together before the first bucket and summed in fp32.
///
/// With a SharedNode the buffer must be its gradients, and a rank gets the sums of only the chunks that it
/// owns. It sums them over the node in the foreground, and then packs them for the other nodes.
class Exchange {
 public:
  /// The constructor is collective. `fabric` and any `node` must outlive this object.
  Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options,
           SharedNode* node = nullptr);

  /// Returns the device memory that the constructor would allocate.
  static std::size_t bytes_needed(const Topology& topology, const Network& network,
                                  const ExchangeOptions& options);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  AllreduceAlgorithm algorithm() const { return allreduce_.algorithm(); }
  /// Returns the bytes that a rank contributes to a bucket's reduction, including statistics sent before it.
  std::size_t wire_bytes(std::size_t bucket) const;
  /// Returns the parts of a bucket whose sums this rank gets.
  std::vector<Range> summed_ranges(std::size_t bucket) const;
  /// Returns the factor that turns the result into the ranks' mean, or into their Adasum.
  float scale() const { return options_.adasum ? 1 : options_.predivide / topology_.size(); }

  /// Starts the bucket's reduction once the work issued to the device so far has finished. It does not block.
  void start(std::size_t bucket, float* flat);
  /// Returns whether all ranks of the node have started a bucket that this rank has yet to sum over them.
  bool can_sum_node() const { return !arrivals_.empty() && node_->have_all_arrived(arrivals_.front().point); }
  /// Sums the oldest such bucket, and waits for the node's ranks if it must. wait() does that too, but later.
  void sum_node();
  /// Returns whether the oldest bucket not yet waited for has finished.
  bool is_ready();
  /// Work issued to the device from now on sees the result of the oldest bucket not yet waited for.
  void wait();

 private:
  /// The tensors that are packed into one wire buffer.
  struct PackedBucket {
    std::size_t first_chunk = 0;
    int chunks = 0;
    std::size_t count = 0;
    std::size_t count_with_others = 0;  ///< This includes the chunks that the node's other ranks own.
  };

  struct Arrival {
    std::size_t bucket;
    std::uint64_t point;
  };

  /// The layout of every packed bucket, and the scratch memory that they need.
  struct PackPlan {
    PackPlan(const Topology& topology, const Network& network, const ExchangeOptions& options,
             const SharedNode* node = nullptr);

    bool packs;
    /// A chunk of another rank is empty, so that all ranks' lists line up.
    std::vector<TensorChunk> chunks;
    std::vector<PackedBucket> buckets;
    PackedBucket statistics;
    // These sizes are per lane.
    std::size_t wire_bytes = 0;
    std::size_t recv_buffer_bytes = 0;
    std::size_t max_chunks = 0;
  };

  struct LaneBuffers {
    std::shared_ptr<void> wire, recv_buffer, abs_max, dots;
  };

  std::span<const TensorChunk> chunks_of(const PackedBucket& packed) const {
    return std::span(plan_.chunks).subspan(packed.first_chunk, packed.chunks);
  }
  void start_tasks(std::size_t bucket, float* flat);
  void wait_for_task();
  PackArgs packing(const Task& task, const PackedBucket& packed, float* flat, DataType type) const;
  void reduce_statistics(Task& task, float* flat) const;
  void reduce_learned(Task& task, const PackedBucket& packed, float* flat) const;

  Fabric& fabric_;
  SharedNode* node_;
  Topology topology_;
  ExchangeOptions options_;
  std::vector<Bucket> buckets_;
  PackPlan plan_;
  Allreduce allreduce_;
  std::shared_ptr<void> chunks_;
  std::array<LaneBuffers, Fabric::lanes> scratch_;
  /// Says of each of the fabric's tasks, oldest first, whether it has statistics and not a bucket.
  std::deque<bool> tasks_;
  /// These buckets are started, but not yet summed over the node.
  std::deque<Arrival> arrivals_;
};

}  // namespace trainer::comm

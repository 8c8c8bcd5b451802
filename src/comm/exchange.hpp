#pragma once

#include <array>
#include <memory>
#include <vector>

#include "comm/allreduce.hpp"
#include "comm/buckets.hpp"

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
class Exchange {
 public:
  /// The constructor is collective. `fabric` must outlive this object.
  Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options);

  /// Returns the device memory that the constructor would allocate.
  static std::size_t bytes_needed(const Topology& topology, const Network& network,
                                  const ExchangeOptions& options);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  AllreduceAlgorithm algorithm() const { return allreduce_.algorithm(); }
  /// Returns the bytes that a rank contributes to a bucket's reduction, including statistics sent before it.
  std::size_t wire_bytes(std::size_t bucket) const;
  /// Returns the factor that turns the result into the ranks' mean, or into their Adasum.
  float scale() const { return options_.adasum ? 1 : options_.predivide / topology_.size(); }

  /// Starts the bucket's reduction once the work issued to the device so far has finished. It does not block.
  void start(std::size_t bucket, float* flat);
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
  };

  /// The layout of every packed bucket, and the scratch memory that they need.
  struct PackPlan {
    PackPlan(const Topology& topology, const Network& network, const ExchangeOptions& options);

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

  PackArgs packing(const Task& task, const PackedBucket& packed, float* flat, DataType type) const;
  void reduce_statistics(Task& task, float* flat) const;
  void reduce_learned(Task& task, const PackedBucket& packed, float* flat) const;

  Fabric& fabric_;
  Topology topology_;
  ExchangeOptions options_;
  std::vector<Bucket> buckets_;
  PackPlan plan_;
  Allreduce allreduce_;
  std::shared_ptr<void> chunks_;
  std::array<LaneBuffers, Fabric::lanes> scratch_;
  bool statistics_pending_ = false;
};

}  // namespace trainer::comm

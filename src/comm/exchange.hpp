#pragma once

#include <array>
#include <memory>
#include <vector>

#include "comm/allreduce.hpp"
#include "comm/buckets.hpp"

namespace trainer::comm {

struct ExchangeOptions {
  std::size_t bucket_bytes = 0;  ///< Counted in fp32
  AllreduceAlgorithm algorithm = AllreduceAlgorithm::automatic;
  Number wire = Number::fp32;
  /// Values are divided by this before they are summed.
  float predivide = 1;
  bool adasum = false;

  /// Then a bucket is summed where it lies.
  bool is_plain() const { return wire == Number::fp32 && predivide == 1 && !adasum; }
};

/// Reduces a flat buffer over all ranks, bucket by bucket and in the background, to the same bits on each.
///
/// Unless the sum is plain, a bucket's learned tensors are packed to travel. Batch norm's statistics are no
/// gradients, so they go ahead of the first bucket, all together, and are always summed in fp32.
class Exchange {
 public:
  /// Collective. `fabric` must outlive it.
  Exchange(Fabric& fabric, Topology topology, const Network& network, const ExchangeOptions& options);

  /// What the constructor would take of the device's memory.
  static std::size_t bytes_needed(const Topology& topology, const Network& network,
                                  const ExchangeOptions& options);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  AllreduceAlgorithm algorithm() const { return allreduce_.algorithm(); }
  /// What a rank contributes to a bucket's reduction, with the statistics if they go ahead of it.
  std::size_t wire_bytes(std::size_t bucket) const;
  /// Turns the result into the ranks' mean, or into their Adasum.
  float scale() const { return options_.adasum ? 1 : options_.predivide / topology_.size(); }

  /// Begins once the work issued to the device so far has finished. Does not block.
  void start(std::size_t bucket, float* flat);
  /// Whether wait() would hold nothing up.
  bool is_ready();
  /// Work issued to the device from now on sees the result of the oldest bucket not yet waited for.
  void wait();

 private:
  /// Tensors that travel together.
  struct Parcel {
    std::size_t first_piece = 0;
    int pieces = 0;
    std::size_t count = 0;
  };

  /// The parcels, and the memory that they need.
  struct Manifest {
    Manifest(const Topology& topology, const Network& network, const ExchangeOptions& options);

    std::vector<Piece> pieces;
    std::vector<Parcel> buckets;
    Parcel statistics;
    // Of each lane.
    std::size_t wire_bytes = 0;
    std::size_t inbox_bytes = 0;
    std::size_t most_pieces = 0;
  };

  struct Scratch {
    std::shared_ptr<void> wire, inbox, peaks, dots;
  };

  Packing packing(const Task& task, const Parcel& parcel, float* flat, Number type) const;
  void reduce_statistics(Task& task, float* flat) const;
  void reduce_learned(Task& task, const Parcel& parcel, float* flat) const;

  Fabric& fabric_;
  Topology topology_;
  ExchangeOptions options_;
  std::vector<Bucket> buckets_;
  Manifest manifest_;
  Allreduce allreduce_;
  std::shared_ptr<void> pieces_;
  std::array<Scratch, Fabric::lanes> scratch_;
  bool statistics_pending_ = false;
};

}  // namespace trainer::comm
